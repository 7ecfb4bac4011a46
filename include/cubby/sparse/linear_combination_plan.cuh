#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/sparse/csr_plan.cuh>
#include <cubby/sparse/detail/dispatch/linear_combination_plan.cuh>
#include <cubby/sparse/operand.cuh>

namespace cubby {

/// `linear_combination` for patterns that stay fixed while values and scalars change, as in M + a K
/// + b C. Each run is one kernel for every 16 terms, and gives exactly what `linear_combination`
/// would. It does not refer to the terms, and serves any value type.
///
/// It keeps a quarter of a byte for each term and each entry of the sum, or a half with 64-bit
/// offsets. If 16 later terms have fewer than half of the sum's entries, their kernel visits only
/// those, and the plan keeps an `Offset` for each.
template <class Index = std::int32_t, class Space = device_space, class Offset = Index>
class linear_combination_plan : public csr_plan<Index, Space, Offset> {
  using call = detail::call<Space>;

 public:
  /// Analyses the terms' patterns, and waits. `terms` and the errors are as for
  /// `linear_combination`.
  template <class Terms, class = typename detail::sparse::item_of<Terms>::index_type>
  explicit linear_combination_plan(const Terms& terms, cuda::stream_ref stream = cudaStream_t{})
      : csr_plan<Index, Space, Offset>("cubby::linear_combination_plan::view") {
    const call call("cubby::linear_combination_plan", detail::sparse::device_of_terms(terms),
                    stream);
    detail::sparse::term_operands<detail::sparse::item_of<Terms>> operands(call, terms);
    this->take_pattern(impl_.analyse(call, operands), operands.cols());
  }

  /// The length of the lists that a run takes.
  [[nodiscard]] std::size_t term_count() const { return impl_.terms.size(); }

  /// Computes the sum's values from those of the terms.
  ///
  /// @param scalars A list on the host with a scalar for each term, as for `linear_combination`.
  /// @param term_values A list on the host with a contiguous range for each term, such as its
  ///     matrix's `values()`. Those of a transposed term are in their stored order.
  /// @param values A range of `nnz()` values of the same type, which are overwritten.
  /// @throws invalid_argument If `values` overlaps a term's.
  template <class Scalars, class Ranges, class Out>
  void run(const Scalars& scalars, const Ranges& term_values, Out&& values,
           cuda::stream_ref stream = cudaStream_t{}) const {
    const call call("cubby::linear_combination_plan::run", this->device(), stream);
    impl_.enqueue(call, this->checked_nnz(call), scalars, term_values, values);
    call.wait();
  }

  /// The same without waiting. Can be captured. The two lists are read at once, but what their
  /// items refer to must last.
  template <class Scalars, class Ranges, class Out>
  void run_async(Scalars&& scalars, Ranges&& term_values, Out&& values,
                 cuda::stream_ref stream = cudaStream_t{}) const {
    static_assert(outlives_call<Scalars> && outlives_call<Ranges>,
                  "cubby: a temporary list of containers would be freed before this _async call "
                  "has run; list spans");
    const call call("cubby::linear_combination_plan::run_async", this->device(), stream,
                    detail::capture::allowed);
    impl_.enqueue(call, this->checked_nnz(call), scalars, term_values, values);
    detail::keep_temporaries<Space, Out>(this->device(), stream, values);
  }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    this->set_streams_with(stream);
    for (auto& pass : impl_.passes) detail::set_streams<Space>(stream, pass.words, pass.targets);
    for (auto& term : impl_.terms) detail::set_streams<Space>(stream, term.sources);
  }

 private:
  template <class List>
  static constexpr bool outlives_call =
      std::is_lvalue_reference_v<List> ||
      std::is_trivially_destructible_v<detail::sparse::item_of<List>>;

  detail::sparse::linear_combination_plan_impl<Index, Space, Offset> impl_;
};

template <class Terms, class Term = detail::sparse::item_of<Terms>>
linear_combination_plan(const Terms&, cuda::stream_ref = cudaStream_t{})
    -> linear_combination_plan<typename Term::index_type, typename Term::space_type,
                               typename Term::offset_type>;

}  // namespace cubby
