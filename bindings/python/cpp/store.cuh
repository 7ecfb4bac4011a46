// The store behind `EmbeddingStore`.
#pragma once

#include <cubby/embedding.cuh>

#include "dispatch.cuh"
#include "embedding.hpp"

namespace binding {

inline cubby::bags bags_of(const bags& given) {
  cubby::bags made =
      !given.offsets
          ? cubby::bags::fixed(given.size)
          : with_width<std::int32_t, std::int64_t>(given.offsets->dtype, [&](auto offset) {
              return cubby::bags::ragged(flat<decltype(offset)>(*given.offsets));
            });
  if (given.weights) made = made.weighted(flat<float>(*given.weights));
  if (given.padding) made = made.padding(*given.padding);
  if (given.mode == cubby::embedding_pooling::mean) return made.mean();
  return given.mode == cubby::embedding_pooling::max ? made.max() : made;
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

}  // namespace binding
