#pragma once

#include <cubby/core/detail/runtime/temporaries.cuh>
#include <cubby/sparse/detail/merge/run.cuh>
#include <cubby/sparse/detail/merge/values.cuh>
#include <cubby/sparse/detail/planned_pattern.cuh>
#include <cubby/sparse/detail/terms/operands.cuh>
#include <cubby/sparse/detail/terms/plan.cuh>

namespace cubby {

/// `linear_combination` for patterns that stay fixed while values and scalars change, as in M + a K
/// + b C. Each run is one kernel for every 16 terms, and gives exactly what `linear_combination`
/// would. It does not refer to the terms, and serves any value type.
template <class Index = std::int32_t, class Space = device_space, class Offset = Index>
class linear_combination_plan : public detail::sparse::planned_pattern<Index, Space, Offset> {
  using base = detail::sparse::planned_pattern<Index, Space, Offset>;
  using call = detail::call<Space>;
  using pattern = detail::sparse::pattern<Index, Offset>;
  using union_arrays = csr_arrays<detail::u8, Index, Space, Offset>;

 public:
  /// Analyses the terms' patterns, and waits. `terms` and the errors are as for
  /// `linear_combination`.
  template <class Terms, class = typename detail::sparse::item_of<Terms>::index_type>
  explicit linear_combination_plan(const Terms& terms, cuda::stream_ref stream = cudaStream_t{})
      : base("cubby::linear_combination_plan::view"), terms_(std::size(terms)) {
    using namespace detail;
    using namespace detail::sparse;
    const call call("cubby::linear_combination_plan", device_of_terms(terms), stream);
    term_operands<item_of<Terms>> operands(call, terms);
    std::vector<pattern> patterns(terms_.size());
    for (std::size_t t = 0; t < terms_.size(); ++t)
      patterns[t] = operands.each[t].analyse(call, operands.resource, operands.faults, terms_[t]);
    if (operands.faults.has_fault()) operands.throw_bad_row(call);
    union_arrays sum = union_of(call, operands, patterns.data(), patterns.size());
    const pattern all = pattern_in(sum, operands.cols());
    this->take_pattern(sum, operands.cols());

    words_ = allocate<term_word<Offset>>(
        call, checked_bytes(terms_.size(), ceil_div(this->nnz(), 32)), operands.resource);
    call.fill_bytes(words_.data(), 0, words_.size() * sizeof(term_word<Offset>));
    for (std::size_t t = 0; t < terms_.size(); ++t)
      for_each_entry(
          call, patterns[t],
          mark_term_entry<Index, Offset>{patterns[t], all, words_.data() + t, terms_.size()});
    call.wait();
  }

  /// The length of the lists that a run takes.
  [[nodiscard]] std::size_t term_count() const { return terms_.size(); }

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
    queue(call, scalars, term_values, values);
    call.wait();
  }

  /// The same without waiting. Can be captured. The two lists are read at once, but what their
  /// items refer to must last.
  template <class Scalars, class Ranges, class Out>
  void run_async(Scalars&& scalars, Ranges&& term_values, Out&& values,
                 cuda::stream_ref stream = cudaStream_t{}) const {
    static_assert(outlasts_call<Scalars> && outlasts_call<Ranges>,
                  "cubby: a temporary list of containers would be freed before this _async call "
                  "has run; list spans");
    queue(call("cubby::linear_combination_plan::run_async", this->device(), stream,
               detail::capture::allowed),
          scalars, term_values, values);
    detail::keep_temporaries<Space, Out>(this->device(), stream, values);
  }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    this->set_streams_with(stream, words_);
    for (auto& term : terms_) detail::set_streams<Space>(stream, term.sources);
  }

 private:
  template <class List>
  static constexpr bool outlasts_call =
      std::is_lvalue_reference_v<List> ||
      std::is_trivially_destructible_v<detail::sparse::item_of<List>>;

  static pattern pattern_in(const union_arrays& arrays, std::size_t cols) {
    return detail::sparse::pattern_of(csr_view<const detail::u8, Index, Space, Offset>(
        arrays.row_offsets.size() - 1, cols, arrays.column_indices.size(),
        arrays.row_offsets.data(), arrays.column_indices.data(), nullptr));
  }

  /// Merges by halves. A lone pattern is merged with itself, which checks it.
  template <class Operands>
  // NOLINTNEXTLINE(misc-no-recursion): the depth is the logarithm of the number of terms.
  static union_arrays union_of(const call& call, const Operands& operands, const pattern* patterns,
                               std::size_t count) {
    union_arrays halves[2];
    pattern sides[2] = {patterns[0], patterns[count - 1]};
    const std::size_t bounds[] = {0, count / 2, count};
    for (int side = 0; side < 2; ++side) {
      if (bounds[side + 1] - bounds[side] < 2) continue;
      halves[side] =
          union_of(call, operands, patterns + bounds[side], bounds[side + 1] - bounds[side]);
      sides[side] = pattern_in(halves[side], operands.cols());
    }
    auto merged = detail::sparse::merge_pair(call, sides[0], sides[1],
                                             detail::sparse::source_flags{}, operands.resource);
    if (!merged) operands.throw_bad_row(call);
    return std::move(*merged);
  }

  template <class Scalars, class Ranges, class Out>
  void queue(const call& call, const Scalars& scalars, const Ranges& term_values,
             Out& values) const {
    using namespace detail;
    using namespace detail::sparse;
    using T = value_of<Out>;
    this->check_usable(call);
    const auto factors = make_scalars<T>(call, scalars, terms_.size());
    call.check_length("term_values", std::size(term_values), terms_.size());
    T* out = output_of<T>(call, "values", values, this->nnz());
    std::vector<planned_terms<T, Offset>> passes(ceil_div(terms_.size(), max_terms));
    std::size_t t = 0;
    for (const auto& range : term_values) {
      const std::string name = name_of("term", t);
      if (overlap(values, range)) call.fail("values shares memory with ", name);
      auto& pass = passes[t / max_terms];
      if (pass.count == 0) pass = {{}, 0, t, terms_.size(), words_.data(), this->nnz(), out};
      pass.terms[pass.count++] = {
          terms_[t].order(), input_of<T>(call, name.c_str(), range, terms_[t].nnz), factors[t]};
      ++t;
    }
    for (const auto& pass : passes) sum_planned_terms(call, pass);
  }

  std::vector<detail::sparse::planned_operand<Offset, Space>> terms_;
  buffer<detail::sparse::term_word<Offset>, Space> words_;
};

template <class Terms, class Term = detail::sparse::item_of<Terms>>
linear_combination_plan(const Terms&, cuda::stream_ref = cudaStream_t{})
    -> linear_combination_plan<typename Term::index_type, typename Term::space_type,
                               typename Term::offset_type>;

}  // namespace cubby
