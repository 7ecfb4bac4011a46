// The key table for strings and wide keys, which holds row numbers and compares keys where they
// are.
//
// Building it takes no wait, so small joins use it for any keys.
#pragma once

#include <optional>

#include <cubby/core/detail/memory/mapped_result.cuh>
#include <cubby/relational/detail/join/key_table.cuh>
#include <cubby/relational/detail/keys/gather.cuh>
#include <cubby/relational/detail/keys/representatives.cuh>

namespace cubby::detail::relational {

/// Also stores the columns' descriptions, since both sides' would not fit a kernel's arguments.
template <class Row>
struct insert_build_row {
  find_representative<wide_keys, Row> insert;
  wide_keys* stored;
  u64* repeats;

  CUBBY_HD void operator()(std::size_t row) const {
    for (std::size_t k = row; k < insert.keys.count; k += insert.keys.rows)
      stored->columns[k] = insert.keys.columns[k];
    insert(row);
    const Row found = insert.out[row];
    if (found != no_id<Row> && found != static_cast<Row>(row)) set_flag(repeats, 1);
  }
};

struct copy_word {
  const u64* from;
  u64* to;

  CUBBY_HD void operator()(std::size_t) const { *to = *from; }
};

/// The last list may be of the nulls, which have no representative.
template <class Row>
struct index_list {
  const sort_word<Row>* representatives;
  const Row* starts;
  std::size_t rows;
  Row* list_of;

  CUBBY_HD void operator()(std::size_t list) const {
    const sort_word<Row> row = representatives[starts[list]];
    if (row != rows) list_of[row] = static_cast<Row>(list);
  }
};

template <class Row>
struct find_build_row {
  wide_keys probe;
  const wide_keys* build;
  representative_table table;
  /// Null if a key's value is its representative.
  const Row* list_of;
  match_output<Row> out;

  CUBBY_HD void operator()(std::size_t row) const {
    const auto is_equal = [&](u64 other) { return probe.equals(row, *build, other); };
    const auto found = static_cast<Row>(probe.has(row) ? table.find(probe.key(row), is_equal) : -1);
    out.write(row, found == no_id<Row> || list_of == nullptr ? found : list_of[found]);
  }
};

template <class Row, class Space>
class row_table final : public key_table<Row, Space> {
 public:
  /// Without `lists_rows`, the table tells only which rows have a match.
  row_table(const call<Space>& call, const table_keys& keys, bool lists_rows,
            const resource_ptr<Space>& resource)
      : key_table<Row, Space>(call, keys.rows, resource),
        keys_(allocate<wide_keys>(call, 1, resource)),
        slots_(allocate<u64>(call, row_table_slots(keys.rows) + 2, resource)),
        table_{slots_.data(), slots_.size() - 1, static_cast<u32>(bit_width(keys.rows)), nullptr},
        ids_(allocate<Row>(call, keys.rows, resource)) {
    u64* repeats = slots_.data() + table_.slot_count;
    zero_bytes(call, slots_.data(), slots_.size() * sizeof(u64));
    for_each_index(
        call, keys.rows,
        insert_build_row<Row>{{wide_keys_of(keys), table_, ids_.data()}, keys_.data(), repeats});
    if (!lists_rows) return;
    repeats_.emplace(call, sizeof(u64));
    for_each_index(call, 1, copy_word{repeats, repeats_->template device_pointer<u64>()});
  }

  void find(const table_keys& probe, const match_output<Row>& out) const override {
    const Row* list_of = this->lists_.starts.empty() ? nullptr : ids_.data();
    for_each_index(this->call_, probe.rows,
                   find_build_row<Row>{wide_keys_of(probe), keys_.data(), table_, list_of, out});
  }

  bool list_repeats() override {
    const bool repeats = repeats_ && *repeats_->template read<u64>() != 0;
    repeats_.reset();
    if (!repeats) return false;
    auto& lists = this->lists_;
    const std::size_t rows = ids_.size();
    const auto sorted = lists.sort(this->call_, rows, id_sort_key<Row>{ids_.data(), rows},
                                   bit_width(rows), this->resource_);
    for_each_index(this->call_, lists.starts.size() - 1,
                   index_list<Row>{sorted.data(), lists.starts.data(), rows, ids_.data()});
    return true;
  }

 private:
  static wide_keys wide_keys_of(const table_keys& keys) {
    return wide_keys::of(keys.columns, keys.rows, null_rows::skipped);
  }

  buffer<wide_keys, Space> keys_;
  buffer<u64, Space> slots_;
  representative_table table_;
  /// Each row's representative, and once there are lists, each representative's list.
  buffer<Row, Space> ids_;
  std::optional<mapped_result<Space>> repeats_;
};

}  // namespace cubby::detail::relational
