// One lookup: stages its keys and reports where kernels can access them, and queues its rows all at
// once or a slice at a time.
#pragma once

#include <optional>

#include <cubby/embedding/detail/engine.cuh>
#include <cubby/embedding/detail/lookup/reports.cuh>
#include <cubby/embedding/initializer.cuh>

namespace cubby::detail::embedding {

/// Writes the initializer's row for each key that the mask shows as missing.
template <class Key, class T>
struct initialize_missing {
  static constexpr u32 threads_per_key = 8;

  embedding_initializer initializer;
  const Key* keys;
  lookup_target out;
  u32 width;

  CUBBY_HD void operator()(std::size_t thread) const {
    const std::size_t i = thread / threads_per_key;
    if (out.mask[i] != 0) return;
    for (u32 column = thread % threads_per_key; column < width; column += threads_per_key)
      reinterpret_cast<T*>(out.row(i))[column] = static_cast<T>(initializer(keys[i], column));
  }
};

/// `creating` is a plain lookup with `create_missing`.
enum class lookup_mode : u8 { async, plain, creating };

template <class Key, class T, class Space>
class batch_lookup {
  using key_bits = std::make_unsigned_t<Key>;

 public:
  batch_lookup(const call<Space>& call, store_engine<key_bits, Space>& engine,
               const std::optional<embedding_initializer>& initializer, lookup_mode mode,
               const byte_rows& keys, const lookup_reports& reports, padding_key padding = {})
      : call_(call),
        engine_(engine),
        initializer_(initializer),
        reports_(reports),
        padding_(padding),
        is_synchronous_(mode != lookup_mode::async),
        miss_handler_(is_synchronous_
                          ? engine.make_miss_handler(call, mode == lookup_mode::creating)
                          : nullptr),
        keys_(call, "keys", keys, is_synchronous_, resource()),
        mask_(call, "mask", reports.mask, is_synchronous_, resource()),
        own_mask_(allocate<u8>(call,
                               (miss_handler_ || initializer) && reports.mask.count == 0
                                   ? keys.bytes / sizeof(Key)
                                   : 0,
                               resource())),
        // Atomics on the user's memory would be slow if that is pinned.
        counts_(allocate<embedding_hits>(call, is_synchronous_ || reports.hits != nullptr ? 1 : 0,
                                         resource())) {
    engine.storage.ensure_in_sync(call, is_synchronous_);
    keys_.copy_in(call);
    call.fill_bytes(counts_.data(), 0, counts_.size() * sizeof(embedding_hits));
  }

  [[nodiscard]] const key_bits* keys() const { return keys_.template as<key_bits>(); }

  /// Looks up `rows.count` keys from `first` on. A plain lookup with a miss handler then waits, and
  /// calls that for the missing keys.
  void queue(std::size_t first, const byte_rows& rows) {
    u8* mask = own_mask_.empty() ? mask_.template as<u8>() : own_mask_.data();
    const lookup_target out{rows.data, rows.stride, mask == nullptr ? nullptr : mask + first,
                            reports_.mask_has_tiers};
    engine_.lookups.queue(call_, keys() + first, rows.count, out, counts_.data());
    if (initializer_) {
      using work = initialize_missing<Key, T>;
      for_each_index(call_, rows.count * work::threads_per_key,
                     work{*initializer_, keys_.template as<Key>() + first, out,
                          static_cast<u32>(rows.bytes / sizeof(T))});
    }
    if (!miss_handler_) return;
    const u64 missing = call_.read(counts_.data()).missing;
    if (missing == std::exchange(missing_, missing)) return;
    found_ +=
        serve_from_backing(call_, engine_.workers, miss_handler_, keys() + first, rows.count,
                           padding_, out, engine_.storage.format(),
                           engine_.writes.lifecycle.initial_state, engine_.storage.host_resource());
  }

  /// A plain lookup waits, and returns its hits.
  embedding_hits finish() {
    if (reports_.hits != nullptr)
      for_each_index(call_, 1, report_hits{counts_.data(), reports_.hits});
    mask_.copy_out(call_);
    if (!is_synchronous_) return {};
    embedding_hits hits = call_.read(counts_.data());
    engine_.bad_bags.report(call_);
    hits.missing -= hits.backing = found_;
    return hits;
  }

 private:
  [[nodiscard]] resource_ptr<Space> resource() const { return engine_.storage.arena().resource(); }

  const call<Space>& call_;
  store_engine<key_bits, Space>& engine_;
  const std::optional<embedding_initializer>& initializer_;
  lookup_reports reports_;
  padding_key padding_;
  bool is_synchronous_;
  miss_handler<key_bits> miss_handler_;
  device_staged<Space> keys_;
  device_staged<Space> mask_;
  buffer<u8, Space> own_mask_;
  buffer<embedding_hits, Space> counts_;
  u64 missing_ = 0;
  u64 found_ = 0;
};

}  // namespace cubby::detail::embedding
