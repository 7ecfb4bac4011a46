// The state of a `pending_csr`, and the errors that it reports later.
#pragma once

#include <cubby/sparse/detail/merge/tiling.cuh>
#include <cubby/sparse/error.cuh>

namespace cubby::detail::sparse {

template <class Output>
struct empty_rows {
  Output out;
  CUBBY_HD void operator()(std::size_t row) const { out.offsets[row] = out.offset_for(0); }
};

/// The errors that `wait` has yet to report.
struct unreported_errors {
  /// Merged over the overwritten sums: the largest size that did not fit, and whether an operand
  /// was bad.
  merge_status overwritten;
  u32 includes_latest;
};

struct pending_status {
  merge_status latest;
  unreported_errors unreported;
  /// Set by the transposition of an operand, which runs before `begin_sum`.
  u32 transpose_failed;
};

/// Moves the latest sum's errors to `unreported`, and resets the status for the next sum.
struct begin_sum {
  pending_status* status;
  std::size_t capacity;

  CUBBY_HD void operator()() const {
    pending_status now = *status;
    merge_status& overwritten = now.unreported.overwritten;
    if (now.unreported.includes_latest != 0) {
      overwritten.not_canonical |= now.latest.not_canonical;
      if (now.latest.nnz > capacity) overwritten.nnz = max(overwritten.nnz, now.latest.nnz);
    }
    *status = {{0, now.transpose_failed}, {overwritten, 1}, 0};
  }
};

template <class T, class Index, class Space, class Offset>
struct pending_state {
  using output = merge_output<T, Index, Offset>;

  std::size_t rows = 0;
  std::size_t cols = 0;
  output out{};
  /// Empty if `out` points to the caller's arrays.
  csr_arrays<T, Index, Space, Offset> owned{};
  mutable buffer<pending_status, Space> status{};
  /// Set once the user has asked for `required_nnz()`.
  mutable u32 user_checks_count = 0;
  buffer<std::byte, Space> scratch{};

  /// Makes `arrays` an empty matrix, and waits.
  void init(const call<Space>& call, const resource_ptr<Space>& resource, const output& arrays) {
    out = arrays;
    status = allocate<pending_status>(call, 1, resource);
    // A sum that fits has operands of at most `capacity` entries each.
    scratch = allocate<std::byte>(call, merge_tiles::bytes_for(rows + 2 * out.capacity), resource);
    call.fill_bytes(status.data(), 0, sizeof(pending_status));
    for_each_index(call, rows + 1, empty_rows<output>{out});
    call.wait();
  }

  /// Waits. Throws for an error in the latest sum, or for an earlier one that is not yet reported.
  [[nodiscard]] csr_view<T, Index, Space, Offset> wait(const call<Space>& call) const {
    if (status.empty()) call.fail("the result was moved from");
    const pending_status now = call.read(status.data());
    const merge_status& latest = now.latest;
    const merge_status& earlier = now.unreported.overwritten;
    const bool is_invalid = latest.not_canonical != 0 || earlier.not_canonical != 0;
    const bool lost_earlier = earlier.nnz != 0 && atomic_load(&user_checks_count) == 0;
    if (!is_invalid && !lost_earlier && latest.nnz <= out.capacity) {
      const auto base = static_cast<index_base>(out.base);
      return {rows, cols, latest.nnz, out.offsets, out.columns, out.values, base};
    }

    call.fill_bytes(&status.data()->unreported, 0, sizeof(unreported_errors));
    call.wait();
    if (is_invalid) {
      throw invalid_matrix(message(call.name(), ": an operand",
                                   latest.not_canonical != 0 ? " is" : " of an earlier sum was",
                                   " malformed or not canonical; validate names the row"),
                           0, csr_defect::unknown);
    }
    const bool names_earlier = lost_earlier && earlier.nnz > latest.nnz;
    call.template fail<capacity_error>(names_earlier ? "an earlier sum had " : "the sum has ",
                                       names_earlier ? earlier.nnz : latest.nnz,
                                       " entries, but there is room for ", out.capacity);
  }
};

}  // namespace cubby::detail::sparse
