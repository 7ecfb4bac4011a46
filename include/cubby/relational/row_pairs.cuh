/// The kinds of join, and a join's result.
#pragma once

#include <cubby/core/buffer.cuh>

namespace cubby {

/// The rows that a join gives. A side that has no match has the row -1.
enum class join_kind : std::uint8_t {
  inner,  ///< Each pair with equal keys, in ascending order of left row and then of right row.
  left,   ///< Those, and among them each left row that has no match.
  right,  ///< The mirror of a left join, in ascending order of right row and then of left row.
  outer,  ///< The rows of a left join, and then the right rows that have no match, ascending.
  semi,   ///< The left rows that have a match, ascending.
  anti,   ///< The left rows that have none, ascending.
};

/// The pairs of rows that a join has matched. Of a `join` of columns, the left rows are the probe
/// rows and the right rows are the build rows.
template <class Row = std::int32_t, class Space = device_space>
class row_pairs {
 public:
  /// No pairs.
  row_pairs() = default;

  /// The number of pairs, and the two rows of each. A temporary gives up that side's `buffer`,
  /// and keeps the other.
  [[nodiscard]] std::size_t size() const { return probe_.size(); }
  [[nodiscard]] span<const Row, Space> probe_rows() const& { return probe_.view(); }
  [[nodiscard]] span<const Row, Space> build_rows() const& { return build_.view(); }
  [[nodiscard]] buffer<Row, Space> probe_rows() && { return std::move(probe_); }
  [[nodiscard]] buffer<Row, Space> build_rows() && { return std::move(build_); }
  void probe_rows() const&& = delete;
  void build_rows() const&& = delete;

  /// Frees on `stream` instead of on the join's stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    detail::set_streams<Space>(stream, probe_, build_);
  }

 private:
  friend struct detail::access;
  row_pairs(buffer<Row, Space>&& probe, buffer<Row, Space>&& build)
      : probe_(std::move(probe)), build_(std::move(build)) {}

  buffer<Row, Space> probe_;
  buffer<Row, Space> build_;
};

}  // namespace cubby
