/// The error for a malformed or non-canonical matrix.
#pragma once

#include <cubby/core/error.cuh>

namespace cubby {

/// What is wrong with a row.
enum class csr_defect : std::uint8_t {
  bad_offset,  ///< Offsets decrease, or do not run from the base to the entry count.
  column_out_of_range,
  duplicate_column,  ///< `canonicalize` repairs this,
  unsorted_columns,  ///< and this.
  unknown,  ///< From a `pending_csr`, which cannot look at the operands. The row is then 0.
};

/// A matrix is malformed, with bad offsets or a column out of range, or is not canonical where it
/// must be. A plain call finds that as it reads the arrays, so the matrix is unchanged, but an
/// output range is overwritten.
class invalid_matrix : public invalid_argument {
 public:
  invalid_matrix(const std::string& what, std::size_t row, csr_defect defect)
      : invalid_argument(what), row_(row), defect_(defect) {}

  /// The first bad row, counted from 0.
  [[nodiscard]] std::size_t row() const noexcept { return row_; }
  /// What is wrong with that row.
  [[nodiscard]] csr_defect defect() const noexcept { return defect_; }

 private:
  std::size_t row_;
  csr_defect defect_;
};

}  // namespace cubby
