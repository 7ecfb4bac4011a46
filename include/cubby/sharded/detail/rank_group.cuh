// Keeps the ranks of a collective call in step. Ranks exchange small headers between its stages. A
// rank that fails sends that in its next header, and every rank then throws the same error.
#pragma once

#include <atomic>
#include <cstdio>
#include <exception>

#include <cubby/hash/functional.cuh>
#include <cubby/sharded/exchange.cuh>

namespace cubby::detail::sharded {

/// A type's contribution to a call's signature, which is the same across compilers and programs.
template <class T>
inline constexpr u64 type_code =
    std::is_same_v<T, sum>       ? 1
    : std::is_same_v<T, minimum> ? 2
    : std::is_same_v<T, maximum>
        ? 3
        : sizeof(T) << 2 | (std::is_floating_point_v<T> ? 2 : 0) | (std::is_signed_v<T> ? 1 : 0);

/// Differs for each map that this process makes.
inline u64 new_map_id() {
  static std::atomic<u64> count{0};
  return mix(u64{reinterpret_cast<std::uintptr_t>(&count)}) + ++count;
}

class rank_group {
 public:
  /// What each rank sends each other rank between stages.
  struct header {
    /// A hash of the call's name, map, types and options, which must be the same on every rank.
    u64 signature;
    u64 failed;
    /// The keys that the sender has for the receiver, and the most that it has for any rank.
    u64 count;
    u64 max_count;
    /// The sender's share of the call's result.
    u64 result;
  };

  /// Allocates everything now, so that exchanging headers cannot fail on one rank alone.
  explicit rank_group(exchange_ptr transport)
      : transport_(std::move(transport)),
        sent_(transport_->ranks()),
        received_(sent_.size()),
        reports_(2 * sent_.size()) {}

  [[nodiscard]] rank_exchange& transport() const { return *transport_; }
  [[nodiscard]] std::size_t ranks() const { return sent_.size(); }
  [[nodiscard]] bool failed() const { return failure_ != nullptr; }

  void begin(const char* name, u64 signature) {
    name_ = name;
    signature_ = signature;
    failure_ = nullptr;
  }

  /// Runs `step`, even after a failure, and keeps the first failure for the next header.
  template <class Step>
  void run_always(const Step& step) noexcept {
    try {
      step();
    } catch (...) {
      if (!failed()) failure_ = std::current_exception();
    }
  }

  template <class Step>
  void run_unless_failed(const Step& step) noexcept {
    if (!failed()) run_always(step);
  }

  /// An all-to-all of headers. `counts` is null, or has the number of keys for each rank. Returns
  /// the header from each rank, or throws on every rank if any failed or their signatures differ.
  const std::vector<header>& exchange_headers(u64 result = 0, const u32* counts = nullptr) {
    u64 max_count = 0;
    for (std::size_t rank = 0; counts != nullptr && rank < ranks(); ++rank) {
      max_count = max(max_count, counts[rank]);
    }
    for (std::size_t rank = 0; rank < ranks(); ++rank) {
      sent_[rank] = {signature_, failed() ? 1U : 0U, counts != nullptr ? counts[rank] : 0,
                     max_count, result};
    }
    transport_->swap_notes(sent_.data(), received_.data(), sizeof(header));
    for (std::size_t rank = 0; rank < ranks(); ++rank) {
      if (received_[rank].failed != 0) throw_failure_of(rank);
    }
    for (std::size_t rank = 0; rank < ranks(); ++rank) {
      if (received_[rank].signature == received_[0].signature) continue;
      throw invalid_argument(
          message(name_, ": ranks 0 and ", rank, " differ in their call, map, types or options"));
    }
    return received_;
  }

 private:
  enum class kind : u8 { argument, memory, capacity, capture, cuda, no_gpu, other };

  struct error_report {
    cudaError_t code;
    kind type;
    char text[rank_exchange::max_note_bytes - 8];
  };

  static error_report describe(const std::exception_ptr& failure) noexcept {
    error_report report{cudaSuccess, kind::other, "an unknown exception"};
    try {
      std::rethrow_exception(failure);
    } catch (const std::exception& thrown) {
      std::snprintf(report.text, sizeof report.text, "%s", thrown.what());
      const auto* from_cuda = dynamic_cast<const cuda_error*>(&thrown);
      if (from_cuda != nullptr) report.code = from_cuda->code();
      report.type = is<invalid_argument>(thrown)                              ? kind::argument
                    : is<out_of_memory>(thrown) || is<std::bad_alloc>(thrown) ? kind::memory
                    : is<capacity_error>(thrown)                              ? kind::capacity
                    : is<capture_error>(thrown)                               ? kind::capture
                    : is<no_device>(thrown)                                   ? kind::no_gpu
                    : from_cuda != nullptr                                    ? kind::cuda
                                                                              : kind::other;
    } catch (...) {  // NOLINT(bugprone-empty-catch): `report` says so already
    }
    return report;
  }

  template <class Error>
  static bool is(const std::exception& thrown) {
    return dynamic_cast<const Error*>(&thrown) != nullptr;
  }

  /// Exchanges error reports, so that every rank throws the error of `rank`. Collective.
  [[noreturn]] void throw_failure_of(std::size_t rank) {
    const error_report local = failed() ? describe(failure_) : error_report{};
    for (std::size_t i = 0; i < ranks(); ++i) reports_[i] = local;
    transport_->swap_notes(reports_.data(), reports_.data() + ranks(), sizeof(error_report));
    const error_report& first = reports_[ranks() + rank];
    const std::string text = message(first.text, " (on rank ", rank, ")");
    switch (first.type) {
      case kind::argument:
        throw invalid_argument(text);
      case kind::memory:
        throw out_of_memory(text);
      case kind::capacity:
        throw capacity_error(text);
      case kind::capture:
        throw capture_error(text);
      case kind::cuda:
        throw cuda_error(text, first.code);
      case kind::no_gpu:
        throw no_device(text, first.code);
      default:
        throw error(text);
    }
  }

  exchange_ptr transport_;
  std::vector<header> sent_;
  std::vector<header> received_;
  std::vector<error_report> reports_;
  const char* name_ = "";
  u64 signature_ = 0;
  std::exception_ptr failure_;
};

}  // namespace cubby::detail::sharded
