#pragma once

#include <tuple>

#include <cubby/core/buffer.cuh>

namespace cubby {

/// The result of `group_by`, which owns its memory. Its keys and aggregates are all in one order.
template <class Keys, class Results>
class groups {
  using Space = typename Keys::space_type;

 public:
  /// The number of groups.
  [[nodiscard]] std::size_t size() const { return keys_.size; }

  /// Column `I` of the keys: a span, or `strings` of two spans. A temporary gives up buffers
  /// instead.
  template <std::size_t I = 0>
  [[nodiscard]] auto keys() const& {
    return std::get<I>(keys_.columns).view();
  }
  template <std::size_t I = 0>
  [[nodiscard]] auto keys() && {
    return std::get<I>(keys_.columns).release();
  }

  /// The Arrow validity mask of column `I`. It is empty unless some key column was `nullable`.
  template <std::size_t I = 0>
  [[nodiscard]] span<const std::uint8_t, Space> validity() const& {
    return std::get<I>(keys_.masks).view();
  }
  template <std::size_t I = 0>
  [[nodiscard]] buffer<std::uint8_t, Space> validity() && {
    return std::move(std::get<I>(keys_.masks));
  }

  /// Returns aggregate `I`, counted from 0, as a span with a value for each group. That of
  /// `group_of_row` has one for each row. A temporary gives up a `buffer` instead.
  template <std::size_t I>
  [[nodiscard]] auto get() const& {
    return std::get<I>(results_).view();
  }
  template <std::size_t I>
  [[nodiscard]] auto get() && {
    return std::move(std::get<I>(results_));
  }

  /// A const temporary cannot give up its memory.
  template <std::size_t I = 0>
  void keys() const&& = delete;
  template <std::size_t I = 0>
  void validity() const&& = delete;
  template <std::size_t I>
  void get() const&& = delete;

  /// Frees on `stream` instead of on the stream of the call that made it.
  void set_stream(cuda::stream_ref stream) noexcept {
    keys_.set_stream(stream);
    std::apply([&](auto&... each) { (detail::set_streams<Space>(stream, each), ...); }, results_);
  }

 private:
  friend struct detail::access;
  groups(Keys&& keys, Results&& results) : keys_(std::move(keys)), results_(std::move(results)) {}

  Keys keys_;
  Results results_;
};

}  // namespace cubby
