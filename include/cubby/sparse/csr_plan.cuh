#pragma once

#include <cubby/sparse/detail/pattern.cuh>

namespace cubby {

/// What the plans of sums, products and assembly have in common: each owns the pattern of the
/// matrices whose values its runs compute.
template <class Index, class Space, class Offset>
class csr_plan {
  static_assert(sizeof(csr_view<float, Index, Space, Offset>) != 0);  // The view checks the types.

 public:
  /// The template arguments.
  using index_type = Index;
  using offset_type = Offset;
  using space_type = Space;

  /// The result's shape and pattern, which is canonical and zero-based.
  [[nodiscard]] std::size_t rows() const { return detail::max(row_offsets_.size(), 1) - 1; }
  [[nodiscard]] std::size_t cols() const { return cols_; }
  [[nodiscard]] std::size_t nnz() const { return column_indices_.size(); }
  [[nodiscard]] span<const Offset, Space> row_offsets() const& { return row_offsets_.view(); }
  [[nodiscard]] span<const Index, Space> column_indices() const& { return column_indices_.view(); }

  /// A temporary plan gives up its memory instead, so that the result can outlive it.
  [[nodiscard]] buffer<Offset, Space> row_offsets() && { return std::move(row_offsets_); }
  [[nodiscard]] buffer<Index, Space> column_indices() && { return std::move(column_indices_); }
  void row_offsets() const&& = delete;
  void column_indices() const&& = delete;

  /// The matrix that has this pattern and these `nnz()` values.
  template <class Values, detail::only_if<!detail::sparse::is_temporary_container<Values>> = 0>
  [[nodiscard]] csr_view<detail::element_of<Values>, Index, Space, Offset> view(
      Values&& values) const& {
    detail::named_call(view_name_, cudaStream_t{}).check_length("values", std::size(values), nnz());
    return {rows(),
            cols(),
            nnz(),
            row_offsets_.data(),
            column_indices_.data(),
            detail::address_of(values)};
  }

  /// A view would outlive a temporary plan, or a temporary container of values.
  template <class Values>
  void view(Values&&) const&& = delete;
  template <class Values, detail::only_if<detail::sparse::is_temporary_container<Values>> = 0>
  void view(Values&&) const& = delete;

  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return row_offsets_.resource(); }
  [[nodiscard]] int device() const { return row_offsets_.device(); }

 protected:
  explicit csr_plan(const char* view_name) : view_name_(view_name) {}

  template <class T>
  void take_pattern(csr_arrays<T, Index, Space, Offset>&& from, std::size_t cols) {
    row_offsets_ = std::move(from.row_offsets);
    column_indices_ = std::move(from.column_indices);
    cols_ = cols;
  }

  void take_pattern(detail::sparse::owned_pattern<Index, Space, Offset>&& from) {
    row_offsets_ = std::move(from.offsets);
    column_indices_ = std::move(from.columns);
    cols_ = from.cols;
  }

  /// The pattern for a run, or an error if the plan was moved from.
  [[nodiscard]] detail::sparse::pattern<Index, Offset> checked_pattern(
      const detail::named_call& call) const {
    return detail::sparse::pattern_of(csr_view<const char, Index, Space, Offset>(
        rows(), cols(), checked_nnz(call), row_offsets_.data(), column_indices_.data(), nullptr));
  }

  /// `nnz()`, or an error if the plan was moved from.
  [[nodiscard]] std::size_t checked_nnz(const detail::named_call& call) const {
    if (row_offsets_.empty()) call.fail("the plan was moved from");
    return nnz();
  }

  template <class... Buffers>
  void set_streams_with(cuda::stream_ref stream, Buffers&... others) noexcept {
    detail::set_streams<Space>(stream, row_offsets_, column_indices_, others...);
  }

 private:
  buffer<Offset, Space> row_offsets_;
  buffer<Index, Space> column_indices_;
  std::size_t cols_ = 0;
  const char* view_name_;
};

}  // namespace cubby
