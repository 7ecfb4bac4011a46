// Transposes a symmetric pattern, which stays as it is: each entry only looks up its mirror image.
//
// Finding every image in canonical rows is also the proof of symmetry.
#pragma once

#include <cubby/sparse/detail/kept_pattern.cuh>

namespace cubby::detail::sparse {

/// `combine(entry, image)` gives an entry's new value.
template <class Pattern, class Combine>
struct mirroring {
  using value_type = typename Combine::value_type;
  Pattern matrix;
  Combine combine;
  i64 near_rows;

  [[nodiscard]] CUBBY_HD const value_type* streamed() const { return combine.streamed(); }
  [[nodiscard]] CUBBY_HD bool is_slow(i64 row, i64 column) const {
    return column > row + near_rows || column < row - near_rows;
  }
  static CUBBY_HD bool holds_for_row(i64, u64) { return true; }

  CUBBY_HD bool value(const located_entry& at, value_type& out) const {
    const auto wanted = static_cast<typename Pattern::column_type>(at.row);
    const i64 begin = matrix.start(at.column);
    const i64 end = matrix.start(at.column + 1);
    if (begin >= end) return false;
    // In a band or a regular mesh, the image is as far from its row's end as the entry is from its
    // row's start.
    i64 image = max(end - 1 - at.rank, begin);
    if (const auto seen = matrix.column(image); seen != wanted) {
      image = partition_point(seen < wanted ? image + 1 : begin, seen < wanted ? end : image,
                              [&](i64 i) { return matrix.column(i) < wanted; });
      if (image == end || matrix.column(image) != wanted) return false;
    }
    out = combine(at.entry, image);
    return true;
  }
};

/// Waits. Returns nothing if the pattern is not canonical and symmetric, or is too scattered for
/// this to pay.
template <class Space, class Pattern, class Combine>
auto try_mirror(const call<Space>& call, const Pattern& matrix, const Combine& combine,
                const resource_ptr<Space>& resource) {
  constexpr i64 near_entries =
      near_image_bytes / (sizeof *matrix.columns + sizeof(typename Combine::value_type));
  const mirroring<Pattern, Combine> shortcut{matrix, combine,
                                             near_entries / (matrix.nnz / max(matrix.rows, 1) + 1)};
  const auto attempt = [&] { return try_keeping_pattern(call, matrix, shortcut, resource); };
  return matrix.rows == static_cast<i64>(matrix.cols) ? attempt() : std::nullopt;
}

}  // namespace cubby::detail::sparse
