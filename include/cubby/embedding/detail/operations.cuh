// The bodies of a store's calls: all that depends on its types.
#pragma once

#include <cubby/core/detail/runtime/temporaries.cuh>
#include <cubby/embedding/detail/engine.cuh>
#include <cubby/embedding/detail/lookup/pooling.cuh>

namespace cubby::detail {

/// A template argument for a range is its forwarding reference's deduced type.
template <class Key, class T, class Space>
class store_operations : public store_engine<std::make_unsigned_t<Key>, Space> {
  using key_bits = std::make_unsigned_t<Key>;
  using engine = store_engine<key_bits, Space>;
  template <class Given>
  using argument = std::remove_reference_t<Given>&;

 public:
  using engine::lookups;
  using engine::stored;

  template <class Options>
  static embedding_memory memory_for(const Options& settings) {
    const named_call call("cubby::memory_for", cudaStream_t{});
    auto needed = tiers<key_bits, Space>::memory_for(call, sizing_for(call, settings));
    needed.host_bytes += miss_sample::size;
    return needed;
  }

  template <class Options>
  store_operations(const call<Space>& call, const Options& settings,
                   const resource_ptr<Space>& resource)
      : engine(call, sizing_for(call, settings),
               settings.default_row.empty() ? nullptr : settings.default_row.data(),
               settings.threads, resource, settings.host_resource),
        width_(settings.width) {
    if (!settings.backing) return;
    this->backing = [fetch = settings.backing, width = width_](
                        const key_bits* keys, std::size_t count, std::byte* rows, bool* found) {
      fetch({reinterpret_cast<const Key*>(keys), count},
            {reinterpret_cast<T*>(rows), count * width}, {found, count});
    };
  }

  [[nodiscard]] embedding_memory memory() const {
    embedding_memory held = stored.memory();
    held.host_bytes += miss_sample::size;
    held.staging_bytes = lookups.staging_bytes();
    return held;
  }

  /// `rows` may be `none`.
  template <class Keys, class Rows>
  write_counts write(const call_site& site, write_kind kind, const Keys& keys,
                     [[maybe_unused]] const Rows& rows) {
    const auto call = begin(site);
    byte_rows given;
    if constexpr (!std::is_null_pointer_v<Rows>)
      given = rows_of<const T>(call, "rows", rows, std::size(keys), width_);
    const host_staged host_keys(call, "keys", keys_of(call, keys));
    const host_staged host_rows(call, "rows", given);
    call.wait();
    const auto shape = row_shape::of(width_ * sizeof(T),
                                     reinterpret_cast<std::uintptr_t>(given.data) | given.stride);
    const auto make_row = [&](const chained_groups& same_key, u32 first, const std::byte* old,
                              std::byte* next) {
      const auto combine = kind == write_kind::accumulate ? add_all : take_last;
      combine(host_rows, same_key, first, shape, reinterpret_cast<const T*>(old),
              reinterpret_cast<T*>(next));
    };
    return stored.write(call, kind, host_keys.row<key_bits>(), std::size(keys), make_row);
  }

  void clear(cuda::stream_ref stream) {
    const auto call = begin({"cubby::clear", stream});
    call.wait();
    stored.clear(call);
  }

  void retrieve_all(host_buffer<Key>& keys, host_buffer<T>& rows) const {
    stored.retrieve_all([&](std::size_t count) {
      keys = host_buffer<Key>(count);
      rows = host_buffer<T>(count * width_);
      return std::pair<key_bits*, void*>(reinterpret_cast<key_bits*>(keys.data()), rows.data());
    });
  }

  template <class Keys, class Out, class... Reports>
  embedding_hits lookup(const call_site& site, argument<Keys> keys, argument<Out> out,
                        argument<Reports>... reports) {
    refuse_dangling<Keys>();
    const auto call = begin(site);
    const std::size_t count = std::size(keys);
    const device_staged<Space> rows(call, "out", rows_of<T>(call, "out", out, count, width_),
                                    !site.is_async, resource());
    const embedding_hits hits =
        this->look_up(call, !site.is_async, keys_of(call, keys), rows.get(),
                      reports_of(call, count, reports...), [&] { rows.take_out(call); });
    keep_temporaries<Space, Keys, Out, Reports...>(call.device(), site.stream, keys, out,
                                                   reports...);
    return hits;
  }

  template <class Keys, class Out, class... Reports>
  embedding_hits lookup_pooled(const call_site& site, argument<Keys> keys, const bags& grouping,
                               argument<Out> out, argument<Reports>... reports) {
    refuse_dangling<Keys>();
    const auto call = begin(site);
    const bool plain = !site.is_async;
    const std::size_t count = std::size(keys);
    const byte_rows given_keys = keys_of(call, keys);
    const checked_bags<Space> checked(call, grouping, count, plain, resource());
    const device_staged<Space> pooled(
        call, "out", rows_of<T>(call, "out", out, checked.size(), width_), plain, resource());
    auto rows = allocate<T>(call, count * width_, resource());
    const embedding_hits hits =
        this->look_up(call, plain, given_keys, rows_of<T>(call, "rows", rows, count, width_),
                      reports_of(call, count, reports...), [&] {
                        checked.queue(call, rows.data(), width_, pooled.get());
                        pooled.take_out(call);
                      });
    if (site.is_async) {
      keep_temporaries<Space, Keys, bags, Out, Reports...>(call.device(), site.stream, keys,
                                                           grouping, out, reports...);
    }
    return hits;
  }

 private:
  [[nodiscard]] resource_ptr<Space> resource() const { return stored.arena().resource(); }

  [[nodiscard]] call<Space> begin(const call_site& site) const {
    return {site.name, stored.arena().device(), site.stream, site.rule()};
  }

  template <class Options>
  static store_sizing<key_bits> sizing_for(const named_call& call, const Options& settings) {
    if (settings.width == 0 || settings.width > max_row_width) {
      call.fail("the width must be from 1 to ", max_row_width, ", not ", settings.width);
    }
    if (!settings.default_row.empty()) {
      call.check_length("default_row", settings.default_row.size(), settings.width);
    }
    if (settings.threads > 1024) call.fail("threads must be at most 1024, not ", settings.threads);
    return {call, settings.width * sizeof(T), settings.device_bytes, settings.expected_rows,
            settings.cache_rows};
  }

  template <class Keys>
  static byte_rows keys_of(const call<Space>& call, const Keys& keys) {
    static_assert(std::is_same_v<value_of<const Keys>, Key>,
                  "cubby: an input range has the wrong element type");
    if (std::size(keys) >= chained_groups::end) {
      call.template fail<capacity_error>("a batch has at most ", chained_groups::end - 1,
                                         " keys, not ", std::size(keys));
    }
    return bytes_of<Space>(keys);
  }

  static void take_last(const host_staged& given, const chained_groups& same_key, u32 first,
                        const row_shape& shape, const T*, T* next) {
    copy_row(shape, given.row<std::byte>(same_key.last(first)), reinterpret_cast<std::byte*>(next));
  }

  static void add_all(const host_staged& given, const chained_groups& same_key, u32 first,
                      const row_shape& shape, const T* old, T* next) {
    constexpr std::size_t piece = 256;
    const std::size_t width = shape.bytes() / sizeof(T);
    for (std::size_t done = 0; done < width; done += piece) {
      const std::size_t count = lesser(width - done, piece);
      float sums[piece];
      for (std::size_t j = 0; j < count; ++j) sums[j] = static_cast<float>(old[done + j]);
      for (u32 at = first; at != chained_groups::end; at = same_key.next(at)) {
        const T* row = given.row<T>(at) + done;
        for (std::size_t j = 0; j < count; ++j) sums[j] += static_cast<float>(row[j]);
      }
      using bits = uint_of<sizeof(T)>;
      for (std::size_t j = 0; j < count; ++j) {
        atomic_store(reinterpret_cast<bits*>(next + done + j),
                     copy_bits<bits>(static_cast<T>(sums[j])));
      }
    }
  }

  std::size_t width_;
};

}  // namespace cubby::detail
