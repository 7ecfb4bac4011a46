/// Gradients that have been summed by key, and not yet applied.
#pragma once

#include <cubby/embedding/detail/training.cuh>

namespace cubby {

/// Summed gradients in memory that someone else owns, in the layout of `embedding_gradients`. A
/// graph can capture its `_async` calls, and those of a store that take it.
///
/// `sum_gradients` overwrites a view, which needs an entry for each key of the batch.
template <class Key, class Space = device_space>
class embedding_gradients_view {
 public:
  /// Refers to a key, a table and a row for each entry. Those in use must have distinct keys within
  /// each table, except as the input of `merge_async`.
  ///
  /// @throws invalid_argument If the lengths do not match, or `rows` is not aligned to 16 bytes.
  embedding_gradients_view(span<Key, Space> keys, span<std::uint16_t, Space> tables,
                           span<float, Space> rows)
      : memory_{keys.size(), 0, keys.data(), tables.data(), rows.data()} {
    const detail::named_call call("cubby::embedding_gradients_view", cudaStream_t{});
    memory_.stride = detail::embedding::checked_stride(call, keys.size(), rows.size());
    call.check_length("tables", tables.size(), keys.size());
    call.check_length("rows", rows.size(), keys.size() * stride());
    if (!detail::embedding::holds_quads<float>(rows.data(), 0))
      call.fail("rows must be aligned to 16 bytes");
  }

  /// The number of entries, and the floats in a row.
  [[nodiscard]] std::size_t size() const { return memory_.count; }
  [[nodiscard]] std::size_t stride() const { return memory_.stride; }

  /// Queues the multiplication of every row. A factor of 1 reads none, and 0 gives zeros even for
  /// NaNs.
  ///
  /// @param factor A number, or a range of one `float` that is read when the call runs.
  template <class Factor, detail::embedding::if_number<Factor> = 0>
  void scale_async(Factor&& factor, cuda::stream_ref stream = cudaStream_t{}) const {
    change<Factor, double>("cubby::embedding_gradients::scale_async", factor, HUGE_VAL, stream);
  }

  /// Queues the clamping of every element between `-limit` and `limit`, which is given as `factor`
  /// is. An infinite one reads no row.
  template <class Limit, detail::embedding::if_number<Limit> = 0>
  void clamp_async(Limit&& limit, cuda::stream_ref stream = cudaStream_t{}) const {
    change<double, Limit>("cubby::embedding_gradients::clamp_async", 1, limit, stream);
  }

  /// The Euclidean norm of all the rows together. It is not finite if any gradient is not.
  [[nodiscard]] float norm(cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = begin({"cubby::embedding_gradients::norm", stream});
    memory_.check(call);
    auto result = detail::allocate<float>(call, 1, nullptr);
    detail::embedding::queue_norm(call, memory_, result.data());
    return call.read(result.data());
  }

  /// Queues the same into a range of one `float`.
  template <class Out>
  void norm_async(Out&& out, cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = begin({"cubby::embedding_gradients::norm_async", stream, detail::async});
    memory_.check(call);
    detail::embedding::queue_norm(call, memory_, detail::output_of<float>(call, "out", out, 1));
    detail::keep_temporaries<Space, Out>(call.device(), stream, out);
  }

  /// Overwrites these entries with the sums of those of `from`, in which keys may repeat. The two
  /// must not overlap.
  ///
  /// @throws invalid_argument If `from` has more entries, or another stride.
  void merge_async(const embedding_gradients_view& from,
                   cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = begin({"cubby::embedding_gradients::merge_async", stream, detail::async});
    memory_.check(call);
    from.memory_.check(call);
    if (from.size() != 0 && size() != 0 && from.stride() != stride())
      call.fail("from has rows of ", from.stride(), " floats, but the view's have ", stride());
    const detail::executor workers(0);
    detail::embedding::summing<Space>{call, workers, nullptr, false}.merge(from.memory_, memory_);
  }

 private:
  friend struct detail::access;

  embedding_gradients_view(const detail::embedding::summed_entries<Key>& entries, int device)
      : memory_(entries), device_(device) {}

  [[nodiscard]] detail::call<Space> begin(const detail::call_site& site) const {
    return {site.name, device_, site.stream, site.rule()};
  }

  template <class Factor, class Limit>
  void change(const char* name, const std::remove_reference_t<Factor>& factor,
              const std::remove_reference_t<Limit>& limit, cuda::stream_ref stream) const {
    namespace embedding = detail::embedding;
    const auto call = begin({name, stream, detail::async});
    memory_.check(call);
    const embedding::scale_and_clamp rows{memory_.tables, memory_.rows, memory_.stride,
                                          embedding::late_number_of(call, "factor", factor),
                                          embedding::late_number_of(call, "limit", limit)};
    if (!(rows.limit.value >= 0)) call.fail("the limit cannot be ", rows.limit.value);
    embedding::for_each_quad(call, detail::executor(0), size(), memory_.stride, rows);
    embedding::keep_arguments<Factor, Limit>(call, nullptr, factor, limit);
  }

  detail::embedding::summed_entries<Key> memory_;
  int device_ = detail::any_device;
};

/// A row of floats for each distinct key of some batches. `sum_gradients` of a store or of a
/// collection adds to it, and their `apply_gradients` takes a step by it. In between you can scale,
/// measure or exchange it.
///
/// An `_async` call cannot learn how many keys are distinct, so it leaves an entry for every key
/// that it was given, and marks those that are not in use. Memory is freed on the stream of the
/// call that last added to it, so use one stream or order the others yourself.
///
/// Summing, `add` and `clear` replace that memory. So its spans and its view must not be used
/// afterwards, and no call on it or on its view can be captured.
template <class Key, class Space = device_space>
class embedding_gradients {
 public:
  /// The table of an entry that is not in use. Its key and its row mean nothing.
  static constexpr std::uint16_t unused = detail::embedding::no_table;

  /// The number of entries.
  [[nodiscard]] std::size_t size() const { return memory_.keys.size(); }

  /// The floats in a row: the widest table's width, rounded up to a multiple of 4. A row ends in
  /// zeros beyond its own table's width. It is 0 until a store has summed a batch into this.
  [[nodiscard]] std::size_t stride() const { return memory_.stride; }

  /// Each entry's key, the index of its table, and its row. A temporary has no views.
  [[nodiscard]] span<const Key, Space> keys() const& { return memory_.keys.view(); }
  [[nodiscard]] span<const std::uint16_t, Space> tables() const& { return memory_.tables.view(); }
  [[nodiscard]] span<const float, Space> rows() const& { return memory_.rows.view(); }
  [[nodiscard]] span<float, Space> rows() & { return memory_.rows.view(); }
  void keys() const&& = delete;
  void tables() const&& = delete;
  void rows() const&& = delete;

  /// The entries, to scale, clamp or measure them. A step takes this too.
  [[nodiscard]] embedding_gradients_view<Key, Space> view() const& {
    return detail::access::make<embedding_gradients_view<Key, Space>>(memory_.entries(),
                                                                      memory_.rows.device());
  }
  void view() const&& = delete;
  operator embedding_gradients_view<Key, Space>() const& { return view(); }

  /// Removes every entry, which a step does not do, and frees their memory.
  void clear() { memory_ = {}; }

  /// Adds entries that have the layout of these, such as those of other processes end to end. Keys
  /// may repeat, and their rows are added in an order that depends only on the entries.
  ///
  /// @param keys,tables,rows Contiguous ranges of `Key`, `std::uint16_t` and `float`, in memory
  ///     that the space can reach.
  /// @throws invalid_argument If their lengths do not match each other and `stride()`.
  template <class Keys, class Tables, class Rows>
  void add(const Keys& keys, const Tables& tables, const Rows& rows,
           cuda::stream_ref stream = cudaStream_t{}) {
    const detail::call<Space> call("cubby::embedding_gradients::add", memory_.rows.device(),
                                   stream);
    const std::size_t count = std::size(keys);
    if (count == 0) return;
    const detail::u32 floats =
        stride() != 0 ? memory_.stride
                      : detail::embedding::checked_stride(call, count, std::size(rows));
    const detail::executor workers(0);
    const detail::embedding::summing<Space> how{call, workers, memory_.rows.resource(), true};
    auto sums = how.add(memory_, floats, count, detail::input_of<Key>(call, "keys", keys, count),
                        detail::input_of<std::uint16_t>(call, "tables", tables, count),
                        detail::input_of<float>(call, "rows", rows, count * floats));
    call.wait();
    memory_ = std::move(sums);
  }

 private:
  friend struct detail::access;

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    visit(memory_.keys);
    visit(memory_.tables);
    visit(memory_.rows);
  }

  detail::embedding::gradient_sums<Key, Space> memory_;
};

}  // namespace cubby
