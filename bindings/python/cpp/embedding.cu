// Stores and tables have the same kernels, so one file compiles both.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "proxy.cuh"
#include "tables.cuh"

namespace binding {
namespace {

template <class Use>
auto with_element(const std::string& dtype, const Use& use) {
  return dtype == "bfloat16" ? use(__nv_bfloat16{}) : with_width<float, __half>(dtype, use);
}

}  // namespace

std::unique_ptr<embedding_store> embedding_store::make(const std::string& key_dtype,
                                                       const array& default_row,
                                                       std::size_t device_bytes,
                                                       std::size_t expected_rows,
                                                       std::optional<std::size_t> cache_rows,
                                                       std::size_t threads, int device) {
  return in_space(device, [&](auto space) {
    return with_width<std::uint32_t, std::uint64_t>(key_dtype, [&](auto key) {
      return with_element(default_row.dtype, [&](auto element) -> std::unique_ptr<embedding_store> {
        using T = decltype(element);
        using made = typed_store<decltype(key), T, decltype(space)>;
        const auto row = flat<T>(default_row);
        const typename made::store_type::options options{
            row.size(), device_bytes, expected_rows,
            cache_rows, threads,      std::vector<T>(row.begin(), row.end())};
        return std::make_unique<made>(key_dtype, default_row.dtype, options);
      });
    });
  });
}

std::unique_ptr<embedding_tables> embedding_tables::make(
    const std::vector<table_options>& tables, const std::vector<std::size_t>& features,
    const std::string& dtype, std::size_t device_bytes, std::optional<std::size_t> reserve_bytes,
    std::size_t threads, const cubby::embedding_optimizer& optimizer, int device) {
  return in_space(device, [&](auto space) {
    return with_element(dtype, [&](auto element) -> std::unique_ptr<embedding_tables> {
      using made = typed_tables<decltype(element), decltype(space)>;
      typename made::collection_type::options options{
          {}, device_bytes, features, optimizer, threads};
      options.reserve_bytes = reserve_bytes;
      options.waits_for_room = true;
      for (const table_options& table : tables) {
        const auto rows = cubby::embedding_initializer::normal(0, table.deviation, table.seed);
        options.tables.push_back(
            {table.width, table.mode, rows, table.expected_rows, {}, table.max_rows});
      }
      return std::make_unique<made>(dtype, options);
    });
  });
}

void merge_gradients(const gradient_arrays& from, const gradient_arrays& into, const context& ctx) {
  in_space(ctx.device, [&](auto space) {
    gradients_of<decltype(space)>(into).merge_async(gradients_of<decltype(space)>(from),
                                                    stream_of(ctx));
  });
}

void scale_gradients(const gradient_arrays& sums, double factor, const context& ctx) {
  in_space(ctx.device, [&](auto space) {
    gradients_of<decltype(space)>(sums).scale_async(factor, stream_of(ctx));
  });
}

void measure_gradients(const gradient_arrays& sums, const array& norm, const context& ctx) {
  in_space(ctx.device, [&](auto space) {
    gradients_of<decltype(space)>(sums).norm_async(flat<float>(norm), stream_of(ctx));
  });
}

void write_proxy(const array& proxy, const array& memo, const context& ctx) {
  const fill_proxy fill{static_cast<proxy_gradient*>(proxy.data),
                        static_cast<proxy_memo*>(memo.data)};
  in_space(ctx.device, [&](auto space) {
    cubby::for_each_index_async<decltype(space)>(1, fill, stream_of(ctx));
  });
}

void follow_proxy(const gradient_arrays& sums, const array& proxy, const array& memo,
                  const array& has_failed, const context& ctx) {
  const read_proxy read{static_cast<proxy_gradient*>(proxy.data),
                        static_cast<proxy_memo*>(memo.data), static_cast<int*>(has_failed.data)};
  in_space(ctx.device, [&](auto space) {
    const auto view = gradients_of<decltype(space)>(sums);
    cubby::for_each_index_async<decltype(space)>(1, read, stream_of(ctx));
    view.scale_async(cuda::std::span<float>(&read.memo->factor, 1), stream_of(ctx));
    view.clamp_async(cuda::std::span<float>(&read.memo->limit, 1), stream_of(ctx));
  });
}

}  // namespace binding
