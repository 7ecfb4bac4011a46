/// Gradients that have been summed by key, and not yet applied.
#pragma once

#include <cubby/embedding/detail/training.cuh>

namespace cubby {

/// A row of floats for each distinct key of some batches. `sum_gradients` of a store or of a
/// collection adds to it, and their `apply_gradients` takes a step by it. In between you can scale,
/// measure or exchange it.
///
/// An `_async` call cannot learn how many keys are distinct, so it leaves an entry for every key
/// that it was given, and marks those that are not in use. Memory is freed on the stream of the
/// call that last added to it, so use one stream or order the others yourself.
///
/// Summing, `add` and `clear` replace that memory. So its spans must not be used
/// afterwards, and no call on it can be captured.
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

  /// Removes every entry, and frees their memory.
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
    const auto call = begin("cubby::embedding_gradients::add", stream);
    const std::size_t count = std::size(keys);
    if (count == 0) return;
    const std::size_t floats = stride() != 0 ? stride() : std::size(rows) / count;
    if (floats == 0 || floats % 4 != 0 || floats > detail::embedding::max_row_width)
      call.fail("rows has ", floats, " floats for each key, which is no store's stride");
    const detail::executor workers(0);
    const detail::embedding::summing<Space> how{call, workers, memory_.rows.resource(), true};
    auto sums = how.merge(memory_, static_cast<detail::u32>(floats), count,
                          detail::input_of<Key>(call, "keys", keys, count),
                          detail::input_of<std::uint16_t>(call, "tables", tables, count),
                          detail::input_of<float>(call, "rows", rows, count * floats));
    call.wait();
    memory_ = std::move(sums);
  }

  /// Queues the multiplication of every row.
  ///
  /// @param factor A number, or a range of one `float` that is read when the call runs.
  template <class Factor, detail::embedding::if_number<Factor> = 0>
  void scale_async(Factor&& factor, cuda::stream_ref stream = cudaStream_t{}) {
    detail::refuse_dangling<Factor>();
    const auto call = begin("cubby::embedding_gradients::scale_async", stream, detail::async);
    detail::embedding::refuse_capture_of_sums(call);
    detail::for_each_index(call, memory_.rows.size() / 4,
                           detail::embedding::scale_quad{
                               memory_.tables.data(), memory_.rows.data(), memory_.stride / 4,
                               detail::embedding::late_number_of(call, "factor", factor)});
    detail::keep_temporaries<Space, Factor>(call.device(), stream, factor);
  }

  /// The Euclidean norm of all the rows together. It is not finite if any gradient is not.
  [[nodiscard]] float norm(cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = begin("cubby::embedding_gradients::norm", stream);
    auto result = detail::allocate<float>(call, 1, memory_.rows.resource());
    detail::embedding::queue_norm(call, memory_, result.data());
    return call.read(result.data());
  }

  /// Queues the same into a range of one `float`.
  template <class Out>
  void norm_async(Out&& out, cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = begin("cubby::embedding_gradients::norm_async", stream, detail::async);
    detail::embedding::refuse_capture_of_sums(call);
    detail::embedding::queue_norm(call, memory_, detail::output_of<float>(call, "out", out, 1));
    detail::keep_temporaries<Space, Out>(call.device(), stream, out);
  }

 private:
  friend struct detail::access;

  [[nodiscard]] detail::call<Space> begin(const char* name, cuda::stream_ref stream,
                                          bool is_async = false) const {
    return {name, memory_.rows.device(), stream, detail::call_site{name, stream, is_async}.rule()};
  }

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    visit(memory_.keys);
    visit(memory_.tables);
    visit(memory_.rows);
  }

  detail::embedding::gradient_sums<Key, Space> memory_;
};

}  // namespace cubby
