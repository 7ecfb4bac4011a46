// A store without its element type. It never moves, since queued host functions point into it.
#pragma once

#include <cubby/embedding/detail/lookup/backing.cuh>
#include <cubby/embedding/detail/lookup/reader.cuh>

namespace cubby::detail {

/// What a lookup is to report.
struct lookup_reports {
  byte_rows mask;
  bool mask_has_tiers = false;
  embedding_hits* hits = nullptr;
};

struct report_hits {
  const embedding_hits* counted;
  embedding_hits* wanted;

  CUBBY_HD void operator()(std::size_t) const { *wanted = *counted; }
};

template <class Range>
inline constexpr bool holds_hits = std::is_same_v<value_of<Range>, embedding_hits>;

/// Sorts a lookup's optional ranges by their element types.
template <class Space, class... Reports>
lookup_reports reports_of([[maybe_unused]] const call<Space>& call,
                          [[maybe_unused]] std::size_t count, Reports&... ranges) {
  constexpr int hit_ranges = (0 + ... + (holds_hits<Reports> ? 1 : 0));
  static_assert(hit_ranges <= 1 && sizeof...(Reports) - hit_ranges <= 1,
                "cubby: a lookup takes at most one mask and one range of embedding_hits");
  lookup_reports reports;
  [[maybe_unused]] const auto add = [&](auto& range) {
    using element = element_of<decltype(range)>;
    if constexpr (std::is_same_v<element, embedding_hits>) {
      reports.hits = output_of<embedding_hits>(call, "hits", range, 1);
    } else {
      reports.mask_has_tiers = std::is_same_v<element, embedding_tier>;
      static_assert(
          std::is_same_v<element, embedding_tier> ||
              (std::is_integral_v<element> && !std::is_const_v<element> && sizeof(element) == 1),
          "cubby: a mask must be a range of embedding_tier, of bool or of bytes");
      call.check_length("mask", std::size(range), count);
      reports.mask = bytes_of<Space>(range);
    }
  };
  (add(ranges), ...);
  return reports;
}

template <class Key, class Space>
struct store_engine {
  store_engine(const call<Space>& call, const store_sizing<Key>& sizing, const void* default_row,
               std::size_t threads, const resource_ptr<Space>& resource,
               const resource_ptr<host_space>& host_resource)
      : workers(threads),
        stored(call, sizing, default_row, resource, host_resource, workers),
        lookups(call, stored, workers) {}
  store_engine(const store_engine&) = delete;
  store_engine& operator=(const store_engine&) = delete;

  /// Lookups on the store's own stream may still be reading host memory.
  ~store_engine() {
    if constexpr (is_device<Space>) {
      if (!access::memory(stored.arena())->context.alive()) return;
      cudaStream_t stream = stored.arena().stream().get();
      const device_guard guard(stored.arena().device());
      const relaxed_capture relaxed;
      if (is_capturing(stream)) {
        stored.free_after(stream);
        lookups.free_after(stream);
      } else {
        handled(cudaStreamSynchronize(stream));
      }
    }
  }

  /// Looks `keys` up into `rows`, which a kernel can reach, and then calls `queue_rest()`.
  /// A plain call also asks the backing tier, waits, and returns the hits.
  template <class QueueRest>
  embedding_hits look_up(const call<Space>& call, bool plain, const byte_rows& given_keys,
                         const byte_rows& rows, const lookup_reports& reports,
                         const QueueRest& queue_rest) {
    stored.ensure_in_sync(call, plain);
    const std::size_t count = rows.count;
    const auto resource = stored.arena().resource();
    const device_staged<Space> keys(call, "keys", given_keys, plain, resource);
    const device_staged<Space> mask(call, "mask", reports.mask, plain, resource);
    const bool backed = plain && backing;
    auto own_mask = allocate<u8>(call, backed && reports.mask.count == 0 ? count : 0, resource);
    // Counting straight into the user's memory would be slow if that is pinned.
    auto counts =
        allocate<embedding_hits>(call, plain || reports.hits != nullptr ? 1 : 0, resource);
    const lookup_target out{rows.data, rows.stride,
                            own_mask.empty() ? mask.template as<u8>() : own_mask.data(),
                            reports.mask_has_tiers};

    keys.bring_in(call);
    call.fill_bytes(counts.data(), 0, counts.size() * sizeof(embedding_hits));
    lookups.queue(call, keys.template as<Key>(), count, out, counts.data());
    if (reports.hits != nullptr) for_each_index(call, 1, report_hits{counts.data(), reports.hits});

    embedding_hits hits;
    if (backed) hits = call.read(counts.data());
    if (hits.missing != 0) {
      hits.backing = ask_backing(call, workers, backing, keys.template as<Key>(), count, out,
                                 rows.bytes, stored.host_resource());
      hits.missing -= hits.backing;
    }
    queue_rest();
    mask.take_out(call);
    if (backed) call.wait();
    return plain && !backed ? call.read(counts.data()) : hits;
  }

  thread_pool workers;
  tiers<Key, Space> stored;
  reader<Key, Space> lookups;
  backing_function<Key> backing;
};

}  // namespace cubby::detail
