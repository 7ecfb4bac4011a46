#pragma once

#include <cubby/sparse/detail/merge/plan.cuh>
#include <cubby/sparse/detail/merge/run.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {

/// `geam` for patterns that stay fixed while values and scalars change. It analyses the patterns
/// once and keeps the sum's; each run is then one kernel that moves little but the values, and
/// gives exactly what `geam` would. It does not refer to the operands, and serves any value type.
template <class Index = std::int32_t, class Space = device_space, class Offset = Index>
class geam_plan {
  using call = detail::call<Space>;
  template <class C>
  using scalar_for = detail::scalar_argument<detail::value_of<C>, Space>;
  using capture = detail::capture;

 public:
  /// The template arguments.
  using index_type = Index;
  using offset_type = Offset;
  using space_type = Space;

  /// `a` and `b` are canonical matrices or views.
  template <class A, class B>
  geam_plan(const A& a, const B& b, cuda::stream_ref stream = cudaStream_t{}) {
    using namespace detail;
    static_assert(!sum_operand<A>::is_transposed && !sum_operand<B>::is_transposed,
                  "cubby: a plan takes its operands as they are stored; transpose them first");
    const call call("cubby::geam_plan", greater(device_of(a), device_of(b)), stream);
    const sum_operands<A, B> operands(call, a, b);
    const auto resource = resource_of<Space>(a);
    auto merged = allocating_merge<u8, Index, Space, Offset>(
                      call, {pattern_of(operands.a.given), pattern_of(operands.b.given)}, resource)
                      .run(source_flags{});
    if (!merged) operands.throw_bad_row(call, resource);
    words_ = pack_plan<Offset>(call, merged->values, resource);
    row_offsets_ = std::move(merged->row_offsets);
    column_indices_ = std::move(merged->column_indices);
    cols_ = a.cols();
    a_nnz_ = a.nnz();
    b_nnz_ = b.nnz();
  }

  /// The sum's shape and pattern.
  [[nodiscard]] std::size_t rows() const { return detail::greater(row_offsets_.size(), 1) - 1; }
  [[nodiscard]] std::size_t cols() const { return cols_; }
  [[nodiscard]] std::size_t nnz() const { return column_indices_.size(); }
  [[nodiscard]] span<const Offset, Space> row_offsets() const { return row_offsets_.view(); }
  [[nodiscard]] span<const Index, Space> column_indices() const { return column_indices_.view(); }

  /// The matrix that has the sum's pattern and these `nnz()` values.
  template <class Values>
  [[nodiscard]] csr_view<detail::element_of<Values>, Index, Space, Offset> view(
      Values&& values) const {
    detail::named_call("cubby::geam_plan::view", cudaStream_t{})
        .check_length("values", std::size(values), nnz());
    return {rows(),
            cols(),
            nnz(),
            row_offsets_.data(),
            column_indices_.data(),
            detail::address_of(values)};
  }

  /// Writes the sum's values to `c` from those of A and B. The scalars are as for `geam`.
  template <class Alpha, class A, class Beta, class B, class C>
  void run(const Alpha& alpha, const A& a, const Beta& beta, const B& b, C&& c,
           cuda::stream_ref stream = cudaStream_t{}) const {
    run_batch(1, alpha, a, beta, b, c, stream);
  }

  /// The same without waiting. Can be captured.
  template <class A, class B, class C>
  void run_async(scalar_for<C> alpha, A&& a, scalar_for<C> beta, B&& b, C&& c,
                 cuda::stream_ref stream = cudaStream_t{}) const {
    run_batch_async(1, alpha, std::forward<A>(a), beta, std::forward<B>(b), std::forward<C>(c),
                    stream);
  }

  /// Forms `members` sums, whose value arrays lie one after another. Each of `a` and `b` holds
  /// either one array for each member or one for all; each scalar likewise may be a range of
  /// `members`.
  template <class Alpha, class A, class Beta, class B, class C>
  void run_batch(std::size_t members, const Alpha& alpha, const A& a, const Beta& beta, const B& b,
                 C&& c, cuda::stream_ref stream = cudaStream_t{}) const {
    const call call("cubby::geam_plan::run", device(), stream);
    queue(call, members, alpha, a, beta, b, c);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  template <class A, class B, class C>
  void run_batch_async(std::size_t members, scalar_for<C> alpha, A&& a, scalar_for<C> beta, B&& b,
                       C&& c, cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<A>();
    detail::refuse_dangling<B>();
    queue(call("cubby::geam_plan::run_async", device(), stream, capture::allowed), members, alpha,
          a, beta, b, c);
    detail::keep_temporaries<Space, A, B, C>(device(), stream, a, b, c);
    alpha.keep(device(), stream);
    beta.keep(device(), stream);
  }

  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return row_offsets_.resource(); }
  [[nodiscard]] int device() const { return row_offsets_.device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    detail::set_streams<Space>(stream, row_offsets_, column_indices_, words_);
  }

 private:
  using word = detail::plan_word<Offset>;

  template <class Alpha, class A, class Beta, class B, class C>
  void queue(const call& call, std::size_t members, const Alpha& alpha, const A& a,
             const Beta& beta, const B& b, C& c) const {
    using namespace detail;
    using T = value_of<C>;
    if (row_offsets_.empty()) call.fail("the plan was moved from");
    if (overlap(c, a) || overlap(c, b)) call.fail("c shares memory with an operand");
    const std::size_t a_stride = std::size(a) == a_nnz_ ? 0 : a_nnz_;
    const std::size_t b_stride = std::size(b) == b_nnz_ ? 0 : b_nnz_;
    T* out = output_of<T>(call, "c", c, checked_bytes(members, nnz()));
    const scaled_values<T> values{
        make_scalar<T>(call, "alpha", alpha, members), make_scalar<T>(call, "beta", beta, members),
        input_of<T>(call, "a", a, a_stride == 0 ? a_nnz_ : members * a_nnz_),
        input_of<T>(call, "b", b, b_stride == 0 ? b_nnz_ : members * b_nnz_)};
    run_plan(call, planned_sum<T, Offset>{words_.data(), nnz(), members, values, a_stride, b_stride,
                                          out});
  }

  buffer<Offset, Space> row_offsets_;
  buffer<Index, Space> column_indices_;
  buffer<word, Space> words_;
  std::size_t cols_ = 0;
  std::size_t a_nnz_ = 0;
  std::size_t b_nnz_ = 0;
};

template <class A, class B>
geam_plan(const A&, const B&, cuda::stream_ref = cudaStream_t{})
    -> geam_plan<typename A::index_type, typename A::space_type, typename A::offset_type>;

}  // namespace cubby
