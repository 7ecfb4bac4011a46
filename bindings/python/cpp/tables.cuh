// The collection behind every module of `cubby.torch`.
#pragma once

#include "store.cuh"

namespace binding {

template <class Space>
cubby::embedding_gradients_view<std::uint64_t, Space> gradients_of(const gradient_arrays& given) {
  const auto& [keys, tables, rows] = given;
  return {{static_cast<std::uint64_t*>(keys.data), keys.size()},
          {static_cast<std::uint16_t*>(tables.data), tables.size()},
          {static_cast<float*>(rows.data), rows.size()}};
}

template <class T, class Space>
class typed_tables final : public embedding_tables {
  using key = std::uint64_t;

 public:
  using collection_type = cubby::embedding_collection<key, T, Space>;

  typed_tables(std::string dtype, const typename collection_type::options& options)
      : dtype_(std::move(dtype)), all_(options) {
    for (std::size_t i = 0; i < all_.table_count(); ++i) tables_.push_back(all_.table(i));
  }

  void look_up(const batch& given, const array& out, const context& ctx) override {
    const auto rows = flat<T>(out);
    with_batch(given, [&](auto& target, const auto& keys, const auto&... grouping) {
      if constexpr (sizeof...(grouping) == 0) {
        target.lookup_async(keys, rows, stream_of(ctx));
      } else if constexpr (on_cpu) {  // The plain call says what is wrong with the offsets.
        target.lookup_pooled(keys, grouping..., rows, stream_of(ctx));
      } else {
        target.lookup_pooled_async(keys, grouping..., rows, stream_of(ctx));
      }
    });
  }

  void prefetch(const batch& given, const context& ctx) override {
    const auto keys = flat<const key>(given.keys);
    if (given.table) return tables_.at(*given.table).prefetch_async(keys, stream_of(ctx));
    all_.prefetch_async(keys, features_of(given), stream_of(ctx));
  }

  void step(const batch& given, const array& gradients, const learning_rate& rate,
            const context& ctx) override {
    with_batch(given, [&](auto& target, const auto&... arguments) {
      with_rate(rate, [&](const auto& number) {
        target.apply_gradients_async(arguments..., flat<T>(gradients), number, stream_of(ctx));
      });
    });
  }

  void sum(const batch& given, const array& gradients, const gradient_arrays& into,
           const context& ctx) override {
    with_batch(given, [&](auto& target, const auto&... arguments) {
      target.sum_gradients_async(arguments..., flat<T>(gradients), gradients_of<Space>(into),
                                 stream_of(ctx));
    });
  }

  void step_by_sums(const gradient_arrays& sums, const learning_rate& rate,
                    const context& ctx) override {
    checked([&] {
      with_rate(rate, [&](const auto& number) {
        all_.apply_gradients_async(gradients_of<Space>(sums), number, stream_of(ctx));
      });
    });
  }

  void set_optimizer(const cubby::embedding_optimizer& optimizer) override {
    tables_[0].set_optimizer(optimizer);
  }

  void export_entries(std::size_t table, const chunk_sink& sink, std::size_t chunk_bytes,
                      const context& ctx) const override {
    const auto pass_on = [&](const cubby::embedding_chunk<key, T>& chunk) {
      sink(borrowed(chunk.keys, "int64"), borrowed(chunk.rows, dtype_),
           borrowed(chunk.states, "float32"));
    };
    tables_.at(table).export_entries(pass_on, cubby::embedding_export_options{{}, chunk_bytes},
                                     stream_of(ctx));
  }

  void import_entries(std::size_t table, const array& keys, const array& rows, const array& states,
                      std::uint64_t steps, const context& ctx) override {
    auto& store = tables_.at(table);
    store.import_entries(
        {store.width(), on_host<key>(keys), on_host<T>(rows), on_host<float>(states), {}, steps},
        stream_of(ctx));
  }

  void flush(const context& ctx) override { all_.flush(stream_of(ctx)); }
  [[nodiscard]] std::uint64_t steps() const override { return tables_[0].steps(); }
  [[nodiscard]] std::size_t size(std::size_t table) const override {
    return tables_.at(table).size();
  }

 private:
  static constexpr bool on_cpu = std::is_same_v<Space, cubby::host_space>;

  template <class Item>
  static array borrowed(cubby::host_span<const Item> items, const std::string& dtype) {
    const auto count = static_cast<std::int64_t>(items.size());
    return {const_cast<Item*>(items.data()), dtype, {count}, {1}, host, false, nullptr};
  }

  template <class Item>
  static cubby::host_span<const Item> on_host(const array& given) {
    return {static_cast<const Item*>(given.data), given.size()};
  }

  static cubby::bags features_of(const batch& given) {
    if (!given.grouping) throw cubby::invalid_argument("cubby: the features' keys need bags");
    return bags_of(*given.grouping);
  }

  template <class Use>
  static void with_rate(const learning_rate& rate, const Use& use) {
    if (const auto* number = std::get_if<double>(&rate)) return use(*number);
    use(flat<const float>(std::get<array>(rate)));
  }

  /// On the CPU, an `_async` call has run when it returns.
  template <class Call>
  void checked(const Call& call) {
    tables_[0].throw_deferred_errors();
    call();
    if constexpr (on_cpu) tables_[0].throw_deferred_errors();
  }

  /// Calls `use(a table or the collection, the keys, the bags if there are any)`.
  template <class Use>
  void with_batch(const batch& given, const Use& use) {
    const auto keys = flat<const key>(given.keys);
    checked([&] {
      if (!given.table) return use(all_, keys, features_of(given));
      if (!given.grouping) return use(tables_.at(*given.table), keys);
      use(tables_.at(*given.table), keys, bags_of(*given.grouping));
    });
  }

  std::string dtype_;
  collection_type all_;
  std::vector<typename collection_type::store_type> tables_;
};

}  // namespace binding
