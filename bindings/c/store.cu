#include <variant>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cubby/embedding.cuh>

#include "boundary.cuh"

using namespace c_api;

struct cubby_store {
  template <class... Types>
  using either_space = std::variant<cubby::embedding_store<int64_t, Types>...,
                                    cubby::host_embedding_store<int64_t, Types>...>;

  either_space<float, __half, __nv_bfloat16> typed;
};

namespace {

template <class T, class Space>
cubby_store* make_store(const cubby_store_config& config) {
  using store_type = cubby::embedding_store<int64_t, T, Space>;
  typename store_type::options options{config.width, config.device_bytes, config.expected_rows};
  options.threads = config.threads;
  if (config.cache_rows != 0) options.cache_rows = config.cache_rows;
  store_type::memory_for(options);  // Checks the width before it is used to read a row.
  if (config.default_row != nullptr) {
    const auto row = array_of<const T>(config.default_row, config.width, "default_row");
    options.default_row.assign(row.begin(), row.end());
  }
  return new cubby_store{store_type(options)};
}

template <class Store, class Use>
cubby_status with_store(Store* store, const Use& use) {
  return guarded([&] { std::visit(use, required(store, "store").typed); });
}

cuda::std::span<const int64_t> keys_of(const int64_t* keys, size_t count) {
  return array_of<const int64_t>(keys, count, "keys");
}

template <class Store, class Void>
auto rows_of(const Store&, Void* rows, size_t count, size_t width) {
  using T = typename Store::value_type;
  using element = std::conditional_t<std::is_const_v<Void>, const T, T>;
  return cubby::strided_rows(array_of<element>(rows, count, "rows").data(), count, width, width);
}

}  // namespace

void cubby_store_config_defaults(cubby_store_config* config) {
  set_if_wanted(config, {sizeof *config, CUBBY_DEVICE, CUBBY_FLOAT32, 0, 0, 0, 0, 0, nullptr});
}

cubby_status cubby_store_create(const cubby_store_config* config, cubby_store** store) {
  return guarded([&] {
    required(store, "store") = nullptr;
    const cubby_store_config& given = checked_config(config);
    *store = in_space(given.space, [&](auto space) {
      using Space = decltype(space);
      if (given.type == CUBBY_FLOAT32) return make_store<float, Space>(given);
      if (given.type == CUBBY_FLOAT16) return make_store<__half, Space>(given);
      if (given.type != CUBBY_BFLOAT16) {
        refuse("a store's type must be CUBBY_FLOAT32, CUBBY_FLOAT16 or CUBBY_BFLOAT16");
      }
      return make_store<__nv_bfloat16, Space>(given);
    });
  });
}

void cubby_store_destroy(cubby_store* store) { delete store; }

cubby_status cubby_store_insert(cubby_store* store, const int64_t* keys, size_t count,
                                const void* rows, size_t width, void* stream) {
  return with_store(store, [&](auto& typed) {
    typed.insert(keys_of(keys, count), rows_of(typed, rows, count, width), stream_of(stream));
  });
}

cubby_status cubby_store_update(cubby_store* store, const int64_t* keys, size_t count,
                                const void* rows, size_t width, void* stream) {
  return with_store(store, [&](auto& typed) {
    typed.update(keys_of(keys, count), rows_of(typed, rows, count, width), stream_of(stream));
  });
}

cubby_status cubby_store_accumulate(cubby_store* store, const int64_t* keys, size_t count,
                                    const void* rows, size_t width, void* stream) {
  return with_store(store, [&](auto& typed) {
    typed.accumulate(keys_of(keys, count), rows_of(typed, rows, count, width), stream_of(stream));
  });
}

cubby_status cubby_store_erase(cubby_store* store, const int64_t* keys, size_t count,
                               void* stream) {
  return with_store(store,
                    [&](auto& typed) { typed.erase(keys_of(keys, count), stream_of(stream)); });
}

cubby_status cubby_store_prefetch(cubby_store* store, const int64_t* keys, size_t count,
                                  void* stream) {
  return with_store(store,
                    [&](auto& typed) { typed.prefetch(keys_of(keys, count), stream_of(stream)); });
}

cubby_status cubby_store_lookup(const cubby_store* store, const int64_t* keys, size_t count,
                                void* rows, size_t width, uint8_t* found, cubby_store_hits* hits,
                                void* stream) {
  return with_store(store, [&](const auto& typed) {
    const auto k = keys_of(keys, count);
    const auto out = rows_of(typed, rows, count, width);
    const cubby::embedding_hits counted =
        found == nullptr
            ? typed.lookup(k, out, stream_of(stream))
            : typed.lookup(k, out, array_of<uint8_t>(found, count, "found"), stream_of(stream));
    set_if_wanted(hits, {counted.missing, counted.cache, counted.host});
  });
}

cubby_status cubby_store_size(const cubby_store* store, size_t* size) {
  return with_store(store, [&](const auto& typed) { required(size, "size") = typed.size(); });
}

cubby_status cubby_store_clear(cubby_store* store, void* stream) {
  return with_store(store, [&](auto& typed) { typed.clear(stream_of(stream)); });
}
