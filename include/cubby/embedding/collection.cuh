/// Many embedding tables under one budget, which are looked up and trained together.
#pragma once

#include <cubby/embedding/store.cuh>

namespace cubby {

/// Tables of any widths, which share one budget, one optimiser and one count of steps. A model's
/// features each use one of them, and a call serves all the features with as many launches as one.
///
/// A batch is feature-major: its bags are those of the first feature for each sample, and then
/// those of the next. The output has a row for each sample, with the features' columns side by
/// side. The `bags` may have weights and a padding key, but not a pooling of their own. They
/// cannot have weights if a feature takes maxima.
///
/// The calls have the arguments, errors and ordering rule of those of `embedding_store`.
template <class Key, class T, class Space = device_space>
class embedding_collection {
  using engine = detail::embedding::store_engine<T, Space>;

 public:
  /// What `table` returns.
  using store_type = embedding_store<Key, T, Space>;

  /// Only `width` must be set. The others are as in `embedding_store::options`.
  struct table_options {
    /// The elements in a row, from 1 to 65,536.
    std::size_t width = 0;
    /// How its features combine the rows of a bag.
    embedding_pooling pooling = embedding_pooling::sum;
    /// Steps create rows only in the tables that have one. An unknown key of another table throws,
    /// or with `skip_unknown_keys` is skipped.
    std::optional<embedding_initializer> initializer = {};
    /// Sets device memory aside for this table, and sizes the host tier and its index.
    std::size_t expected_rows = 0;
    /// The row of an unknown key; zeros if empty.
    std::vector<T> default_row = {};
    /// The most keys to hold, or 0 for no limit. A write that would pass it first erases the
    /// coldest.
    std::size_t max_rows = 0;
  };

  /// Only `tables` and `device_bytes` must be set. The others are as in `embedding_store::options`.
  struct options {
    /// From 1 to 65,534.
    std::vector<table_options> tables;
    /// For all of them. Tables take it a page at a time as they grow, and a page then stays with
    /// the tables of that size of row. Each size starts with room for its `expected_rows`, up to an
    /// equal share of what the others leave.
    std::size_t device_bytes = 0;
    /// The table of each feature. If this is empty, each table has one.
    std::vector<std::size_t> features = {};
    /// As for a store, and shared by all the tables.
    embedding_optimizer optimizer = {};
    std::size_t threads = 0;
    resource_ptr<host_space> host_resource = {};
    bool skip_unknown_keys = false;
    /// As for a store, and split evenly among the sizes of row.
    std::optional<std::size_t> reserve_bytes = {};
    /// As for a store.
    bool waits_for_room = false;
  };

  /// Returns what a collection made with `settings` holds, until a table has had more than its
  /// expected number of keys. It checks the settings as the constructor does.
  static embedding_memory memory_for(const options& settings) {
    const detail::named_call call("cubby::embedding_collection::memory_for", cudaStream_t{});
    return engine::memory_for(call, detail::embedding::collection_settings<T>(call, settings));
  }

  /// Makes empty tables, and waits until they are ready.
  ///
  /// @throws invalid_argument If an option is out of range, or `device_bytes` is too small.
  explicit embedding_collection(const options& settings, cuda::stream_ref stream = cudaStream_t{})
      : embedding_collection(settings, nullptr, stream) {}

  /// The same with device memory from `resource`.
  embedding_collection(const options& settings, const resource_ptr<Space>& resource,
                       cuda::stream_ref stream = cudaStream_t{}) {
    const detail::call<Space> call("cubby::embedding_collection", detail::any_device, stream);
    memory_ = std::make_shared<engine>(
        call, detail::embedding::collection_settings<T>(call, settings), resource);
  }

  /// A collection can be moved, but not copied.
  embedding_collection(embedding_collection&&) noexcept = default;
  embedding_collection& operator=(embedding_collection&&) noexcept = default;
  ~embedding_collection() = default;

  /// The numbers of tables and of features.
  [[nodiscard]] std::size_t table_count() const { return state().storage.tables().size(); }
  [[nodiscard]] std::size_t feature_count() const { return state().storage.features().size(); }

  /// The elements in a row of output: the sum of the features' widths.
  [[nodiscard]] std::size_t width() const { return state().storage.feature_columns(); }

  /// One table, to fill, read, save or load. It keeps the collection's memory alive. Its `memory`,
  /// `steps`, `flush`, `throw_deferred_errors` and `set_` members are those of the whole
  /// collection. Its steps refuse summed gradients that have entries of another table.
  ///
  /// @throws invalid_argument If there is no such table.
  [[nodiscard]] store_type table(std::size_t index) {
    if (index >= table_count()) {
      throw invalid_argument(
          detail::message("cubby::embedding_collection::table: there is no table ", index,
                          " among ", table_count()));
    }
    return detail::access::make<store_type>(memory_, static_cast<detail::u32>(index));
  }

  /// What all the tables hold now.
  [[nodiscard]] embedding_memory memory() const { return state().memory(); }

  /// Gives the rows that `_async` steps have put in the reserve their places, and refills it.
  void flush(cuda::stream_ref stream = cudaStream_t{}) {
    operate({"cubby::embedding_collection::flush", stream}).flush();
  }

  /// Sets row `i` of `out` to the pooled bags of sample `i`.
  ///
  /// @param out Room for a row of `width()` for each sample.
  /// @throws invalid_argument Also if the features cannot have as many bags each.
  template <class Keys, class Out>
  embedding_hits lookup_pooled(const Keys& keys, const bags& grouping, Out&& out,
                               cuda::stream_ref stream = cudaStream_t{}) const {
    return operate({"cubby::embedding_collection::lookup_pooled", stream})
        .template lookup<const Keys&, Out&>(false, keys, &grouping, out);
  }

  /// The same without waiting. Can be captured.
  template <class Keys, class Out>
  void lookup_pooled_async(Keys&& keys, const bags& grouping, Out&& out,
                           cuda::stream_ref stream = cudaStream_t{}) const {
    operate({"cubby::embedding_collection::lookup_pooled_async", stream, detail::async})
        .template lookup<Keys, Out>(false, keys, &grouping, out);
  }

  /// Queues the move of a batch's rows to the device, beside any other call. Can be captured.
  template <class Keys>
  void prefetch_async(Keys&& keys, const bags& grouping, cuda::stream_ref stream = cudaStream_t{}) {
    operate({"cubby::embedding_collection::prefetch_async", stream, detail::async})
        .template prefetch<Keys>(keys, &grouping);
  }

  /// Takes one step, by the gradients of the output of `lookup_pooled`.
  ///
  /// @return The number of keys added.
  template <class Keys, class Gradients>
  std::size_t apply_gradients(const Keys& keys, const bags& grouping, const Gradients& gradients,
                              double learning_rate, cuda::stream_ref stream = cudaStream_t{}) {
    return train({"cubby::embedding_collection::apply_gradients", stream})
        .step(keys, &grouping, gradients, learning_rate);
  }

  /// The same by gradients that have been summed.
  std::size_t apply_gradients(const embedding_gradients_view<Key, Space>& summed,
                              double learning_rate, cuda::stream_ref stream = cudaStream_t{}) {
    return train({"cubby::embedding_collection::apply_gradients", stream})
        .step(detail::access::memory(summed), learning_rate);
  }

  /// The first form without waiting. Can be captured.
  template <class Keys, class Gradients, class Rate, detail::embedding::if_number<Rate> = 0>
  void apply_gradients_async(Keys&& keys, const bags& grouping, Gradients&& gradients,
                             Rate&& learning_rate, cuda::stream_ref stream = cudaStream_t{}) {
    train({"cubby::embedding_collection::apply_gradients_async", stream, detail::async})
        .template step_async<Keys, Gradients, Rate>(keys, &grouping, gradients, learning_rate);
  }

  /// The second form without waiting.
  template <class Rate, detail::embedding::if_number<Rate> = 0>
  void apply_gradients_async(const embedding_gradients_view<Key, Space>& summed,
                             Rate&& learning_rate, cuda::stream_ref stream = cudaStream_t{}) {
    train({"cubby::embedding_collection::apply_gradients_async", stream, detail::async})
        .template step_async<Rate>(detail::access::memory(summed), learning_rate);
  }

  /// Sums a batch's gradients by table and key, as a store does, and changes no row.
  template <class Keys, class Gradients, class Summed>
  void sum_gradients(const Keys& keys, const bags& grouping, const Gradients& gradients,
                     Summed&& summed, cuda::stream_ref stream = cudaStream_t{}) const {
    train({"cubby::embedding_collection::sum_gradients", stream})
        .template sum<const Keys&, const Gradients&>(keys, &grouping, gradients,
                                                     detail::access::memory(summed));
  }

  /// The same without waiting. With a view, it can be captured.
  template <class Keys, class Gradients, class Summed>
  void sum_gradients_async(Keys&& keys, const bags& grouping, Gradients&& gradients,
                           Summed&& summed, cuda::stream_ref stream = cudaStream_t{}) const {
    train({"cubby::embedding_collection::sum_gradients_async", stream, detail::async})
        .template sum<Keys, Gradients>(keys, &grouping, gradients, detail::access::memory(summed));
  }

 private:
  friend struct detail::access;

  [[nodiscard]] engine& state() const {
    if (!memory_)
      throw invalid_argument("cubby::embedding_collection: the collection was moved from");
    return *memory_;
  }

  [[nodiscard]] auto operate(const detail::call_site& site) const {
    return detail::embedding::store_operations<Key, T, Space>(
        state(), detail::embedding::all_features, site);
  }

  [[nodiscard]] auto train(const detail::call_site& site) const {
    return detail::embedding::trainer<Key, T, Space>(state(), detail::embedding::all_features,
                                                     site);
  }

  std::shared_ptr<engine> memory_;
};

/// The same with no GPU.
template <class Key, class T>
using host_embedding_collection = embedding_collection<Key, T, host_space>;

}  // namespace cubby
