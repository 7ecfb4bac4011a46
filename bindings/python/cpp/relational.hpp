// `group_by`, `join`, `isin` and `take`, each of which is one call of the library's run-time API.
#pragma once

#include <cubby/relational/aggregates.cuh>
#include <cubby/relational/row_pairs.cuh>

#include "core.hpp"

namespace binding {

/// A `cubby::any_column` that keeps its memory alive.
struct column {
  /// What errors call it.
  std::string name;
  /// Numbers, the int64 ticks of times, or the bytes of strings.
  array data;
  cubby::null_marker nulls = cubby::null_marker::none;
  bool is_time = false;
  /// For strings: int32 or int64.
  std::optional<array> offsets{};
  /// An Arrow validity mask, and the bit of the first row.
  std::optional<array> validity{};
  std::size_t first_bit = 0;
};

using columns = std::vector<column>;
using aggregate = std::pair<cubby::aggregate_kind, std::optional<column>>;

// These take columns in host memory on any device. Results are on the device of `ctx`, and row
// numbers are int32.

/// The keys and the results, in the order of the groups' first rows.
std::pair<columns, columns> group_by(const columns& keys, const std::vector<aggregate>& wanted,
                                     bool drops_null_keys, const context& ctx);

/// The left rows and, except for a semi or an anti join, the right rows.
std::vector<array> join(const columns& left, const columns& right, cubby::join_kind kind,
                        const context& ctx);

/// `found` is on the device of `ctx`.
void isin(const columns& keys, const columns& wanted, const array& found, const context& ctx);

/// Both arguments are on the device of `ctx`, and `rows` are int32 or int64.
column take(const column& from, const array& rows, std::optional<std::uint64_t> missing_bits,
            const context& ctx);

}  // namespace binding
