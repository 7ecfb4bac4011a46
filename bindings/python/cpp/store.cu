#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cubby/embedding.cuh>

#include "dispatch.cuh"

namespace binding {
namespace {

cubby::bags bags_of(const bags& given) {
  cubby::bags made =
      !given.offsets
          ? cubby::bags::fixed(given.size)
          : with_width<std::int32_t, std::int64_t>(given.offsets->dtype, [&](auto offset) {
              return cubby::bags::ragged(flat<decltype(offset)>(*given.offsets));
            });
  if (given.weights) made = made.weighted(flat<float>(*given.weights));
  if (given.padding) made = made.padding(*given.padding);
  return given.mode == "mean" ? made.mean() : given.mode == "max" ? made.max() : made;
}

template <class T>
array borrowed(cubby::host_span<const T> items, const std::string& dtype) {
  const auto count = static_cast<std::int64_t>(items.size());
  return {const_cast<T*>(items.data()), dtype, {count}, {1}, host, false, nullptr};
}

template <class T>
cubby::host_span<const T> on_host(const array& given) {
  return {static_cast<const T*>(given.data), given.size()};
}

template <class Key, class T, class Space>
class typed_store final : public embedding_store {
 public:
  using store_type = cubby::embedding_store<Key, T, Space>;

  typed_store(std::string key_dtype, std::string dtype, const typename store_type::options& options)
      : key_dtype_(std::move(key_dtype)), dtype_(std::move(dtype)), store_(options) {}

  std::size_t write(write_kind kind, const array& keys, const array& rows,
                    const context& ctx) override {
    const auto k = flat<const Key>(keys);
    if (kind == write_kind::insert) return store_.insert(k, flat<T>(rows), stream_of(ctx));
    if (kind == write_kind::update) return store_.update(k, flat<T>(rows), stream_of(ctx));
    return store_.accumulate(k, flat<T>(rows), stream_of(ctx));
  }

  std::size_t erase(const array& keys, const context& ctx) override {
    return store_.erase(flat<const Key>(keys), stream_of(ctx));
  }

  void prefetch(const array& keys, const context& ctx) override {
    store_.prefetch(flat<const Key>(keys), stream_of(ctx));
  }

  counts lookup(const array& keys, const array& out, const array& tiers,
                const context& ctx) const override {
    const auto k = flat<const Key>(keys);
    const cubby::embedding_hits hits =
        tiers.size() == 0
            ? store_.lookup(k, flat<T>(out), stream_of(ctx))
            : store_.lookup(k, flat<T>(out), flat<cubby::embedding_tier>(tiers), stream_of(ctx));
    return {{"missing", hits.missing}, {"cache", hits.cache}, {"host", hits.host}};
  }

  void lookup_pooled(const array& keys, const bags& grouping, const array& out,
                     const context& ctx) const override {
    store_.lookup_pooled(flat<const Key>(keys), bags_of(grouping), flat<T>(out), stream_of(ctx));
  }

  void lookup_async(const array& keys, const std::optional<bags>& grouping, const array& out,
                    const context& ctx) const override {
    const auto k = flat<const Key>(keys);
    if (!grouping) return store_.lookup_async(k, flat<T>(out), stream_of(ctx));
    store_.lookup_pooled_async(k, bags_of(*grouping), flat<T>(out), stream_of(ctx));
  }

  void apply_gradients([[maybe_unused]] const array& keys,
                       [[maybe_unused]] const std::optional<bags>& grouping,
                       [[maybe_unused]] const array& gradients,
                       [[maybe_unused]] double learning_rate,
                       [[maybe_unused]] const context& ctx) override {
    if constexpr (sizeof(Key) != 8) {
      throw cubby::invalid_argument("cubby: only a store with 64-bit keys can be trained");
    } else if (grouping) {
      store_.apply_gradients(flat<const Key>(keys), bags_of(*grouping), flat<T>(gradients),
                             learning_rate, stream_of(ctx));
    } else {
      store_.apply_gradients(flat<const Key>(keys), flat<T>(gradients), learning_rate,
                             stream_of(ctx));
    }
  }

  void export_entries(const chunk_sink& sink, std::size_t chunk_bytes,
                      const context& ctx) const override {
    const auto pass_on = [&](const typename store_type::chunk_type& chunk) {
      sink(borrowed(chunk.keys, key_dtype_), borrowed(chunk.rows, dtype_),
           borrowed(chunk.states, "float32"));
    };
    store_.export_entries(pass_on, cubby::embedding_export_options{{}, chunk_bytes},
                          stream_of(ctx));
  }

  void import_entries(const array& keys, const array& rows, const array& states,
                      std::uint64_t steps, const context& ctx) override {
    store_.import_entries(
        {store_.width(), on_host<Key>(keys), on_host<T>(rows), on_host<float>(states), {}, steps},
        stream_of(ctx));
  }

  void flush(const context& ctx) override { store_.flush(stream_of(ctx)); }
  [[nodiscard]] std::uint64_t steps() const override { return store_.steps(); }
  [[nodiscard]] std::size_t state_width() const override { return store_.state_width(); }

  [[nodiscard]] std::pair<array, array> arrays() const override {
    auto entries = store_.retrieve_all();
    array keys = adopt(std::move(entries.keys), key_dtype_, {});
    array rows = adopt(std::move(entries.rows), dtype_, {});
    const auto width = static_cast<std::int64_t>(store_.width());
    rows.shape = {keys.shape[0], width};
    rows.strides = {width, 1};
    return {keys, rows};
  }

  [[nodiscard]] counts memory() const override {
    const cubby::embedding_memory held = store_.memory();
    return {{"cache_rows", held.cache_rows},
            {"cache_bytes", held.cache_bytes},
            {"index_bytes", held.index_bytes},
            {"host_bytes", held.host_bytes},
            {"staging_bytes", held.staging_bytes}};
  }

  [[nodiscard]] std::size_t size() const override { return store_.size(); }
  void set_promotion(bool on) override { store_.set_promotion(on); }
  void clear() override { store_.clear(); }

 private:
  std::string key_dtype_;
  std::string dtype_;
  store_type store_;
};

}  // namespace

std::unique_ptr<embedding_store> embedding_store::make(
    const std::string& key_dtype, const array& default_row, std::size_t device_bytes,
    std::size_t expected_rows, std::optional<std::size_t> cache_rows, std::size_t threads,
    const std::optional<training>& trained, int device) {
  return in_space(device, [&](auto space) {
    return with_width<std::uint32_t, std::uint64_t>(key_dtype, [&](auto key) {
      const auto make_for = [&](auto element) -> std::unique_ptr<embedding_store> {
        using T = decltype(element);
        using made = typed_store<decltype(key), T, decltype(space)>;
        const auto row = flat<T>(default_row);
        typename made::store_type::options options{
            row.size(), device_bytes, expected_rows,
            cache_rows, threads,      std::vector<T>(row.begin(), row.end())};
        if (trained) {
          options.default_row.clear();
          options.optimizer = {static_cast<cubby::embedding_optimizer::rule>(trained->rule),
                               trained->epsilon, trained->initial_accumulator, trained->beta1,
                               trained->beta2};
          options.initializer =
              cubby::embedding_initializer::normal(0, trained->deviation, trained->seed);
        }
        return std::make_unique<made>(key_dtype, default_row.dtype, options);
      };
      if (default_row.dtype == "bfloat16") return make_for(__nv_bfloat16{});
      return with_width<float, __half>(default_row.dtype, make_for);
    });
  });
}

}  // namespace binding
