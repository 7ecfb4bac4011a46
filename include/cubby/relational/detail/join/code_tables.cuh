// The key tables that hash a code of 32 or 64 bits.
#pragma once

#include <cubby/relational/detail/join/key_table.cuh>

namespace cubby::detail::relational {

/// Codes in memory, as a batch that can take the hash table's partitioned routes.
template <class Code>
struct stored_codes {
  static constexpr bool is_masked = false;
  const void* codes;
  std::size_t count;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] static CUBBY_HD bool has(std::size_t) { return true; }
  [[nodiscard]] CUBBY_HD Code key(std::size_t i) const { return load_word<Code>(codes, i); }
};

template <class Code>
bool may_have_long_strings(const stored_codes<Code>&) {
  return false;
}

template <class Code, class Space>
struct store_codes {
  using tile = warp_tile<Space, coded_items>;
  range_codes<Code> from;
  Code* out;

  CUBBY_HD void operator()(std::size_t worker) const {
    const tile own(worker);
    const auto rows = own.batch(from.count);
    Code codes[tile::items];
    const u32 valid = from.load(rows, codes);
    for_each_item<tile::items>(rows.present, [&](u32 i) {
      out[own.row(i)] = (valid >> i & 1) != 0 ? codes[i] : absent_code(own.row(i));
    });
  }

  /// These differ, lest the bulk lookup take them for a hot key and leave its partitioned route.
  [[nodiscard]] CUBBY_HD Code absent_code(std::size_t row) const {
    const auto spare = static_cast<Code>(max_value<Code> - from.layout.last_code);
    return max_value<Code> - (spare > absent_codes ? static_cast<Code>(row % absent_codes) : 0);
  }
};

template <class Code>
struct has_code {
  range_codes<Code> codes;

  CUBBY_HD bool operator()(std::size_t row) const { return codes.has(row); }
};

template <class Code, class Row>
struct store_selected_code {
  range_codes<Code> from;
  selection_view selected;
  Code* codes;
  Row* rows;

  CUBBY_HD void operator()(std::size_t row) const {
    if (!selected.has(row)) return;
    const u64 place = selected.place(row);
    codes[place] = from.key(row);
    rows[place] = static_cast<Row>(row);
  }
};

template <class Code, class Row>
struct unmatch_null {
  range_codes<Code> codes;
  match_output<Row> out;

  CUBBY_HD void operator()(std::size_t row) const {
    if (!codes.has(row)) out.write(row, no_id<Row>);
  }
};

/// Gives a code's value in a hash table, or -1. In a set, every key has the value 0. Every
/// lane of a warp must call it.
template <class Table, class Row>
struct hashed_ref {
  Table table;

  CUBBY_HD Row operator()(typename Table::key_type code) const {
    const auto where = table.template find<hashing::concurrent_writes::none>(code);
    Row value = where.found() ? 0 : no_id<Row>;
    if constexpr (Table::has_values) value = where.found() ? table.value_at(where) : value;
    reconverge();
    return value;
  }
};

template <class Row, class Table>
hashed_ref<Table, Row> hashed_ref_of(const Table& table) {
  return {table};
}

/// The table of a `join_table`, over the codes.
template <class Code, class Row, class Space>
class code_table final : public key_table<Row, Space> {
  using build_type = join_build<Code, Row, Space>;

 public:
  /// Waits.
  code_table(const call<Space>& call, const table_keys& keys, const code_layout& layout,
             const resource_ptr<Space>& resource)
      : key_table<Row, Space>(call, keys.rows, resource),
        layout_(layout),
        build_(build({keys, layout})) {
    this->lists_ = build_.take_lists();
  }

  void find(const table_keys& probe, const match_output<Row>& out) const override {
    const auto& owner = build_.owner();
    const range_codes<Code> codes(probe, layout_);
    if (owner.bytes().size() <= max_direct_probe_bytes<Space>)
      return find_directly(this->call_, hashed_ref_of<Row>(owner.get()), codes, out);
    buffer<Code, Space> memory;
    look_up_ids(this->call_, owner, store(codes, memory), out.values, out.flags);
    if (codes.is_nullable && !layout_.is_measured)
      for_each_index(this->call_, probe.rows, unmatch_null<Code, Row>{codes, out});
  }

 private:
  /// Unless the layout is measured, a null may get a key's code.
  stored_codes<Code> store(const range_codes<Code>& codes, buffer<Code, Space>& memory) const {
    if (codes.are_stored()) return {codes.keys.columns[0].data, codes.count};
    using write = store_codes<Code, Space>;
    memory = allocate<Code>(this->call_, codes.count, this->resource_);
    for_each_index(this->call_, write::tile::workers_for(codes.count), write{codes, memory.data()});
    return {memory.data(), codes.count};
  }

  [[nodiscard]] build_type build(const range_codes<Code>& codes) const {
    const call<Space>& call = this->call_;
    buffer<Code, Space> memory;
    if (!codes.is_nullable) return {call, store(codes, memory), this->resource_};
    selection<Space> valid(call, codes.count, has_code<Code>{codes}, this->resource_);
    memory = allocate<Code>(call, valid.size(call), this->resource_);
    auto rows = allocate<Row>(call, memory.size(), this->resource_);
    for_each_index(call, codes.count,
                   store_selected_code<Code, Row>{codes, valid.view(), memory.data(), rows.data()});
    return {call, stored_codes<Code>{memory.data(), memory.size()}, this->resource_, rows.data()};
  }

  code_layout layout_;
  build_type build_;
};

/// Tells only which rows have a match. Twice as many of its keys stay in the cache.
template <class Code, class Row, class Space>
class code_set_table final : public key_table<Row, Space> {
 public:
  code_set_table(const call<Space>& call, const table_keys& keys, const code_layout& layout,
                 const resource_ptr<Space>& resource)
      : key_table<Row, Space>(call, keys.rows, resource),
        layout_(layout),
        set_(call, keys.rows, 0.5, {}, {}, resource) {
    if (keys.rows != 0)
      hashing::insert_direct(call, set_.get(), range_codes<Code>(keys, layout),
                             hashing::keep_existing{});
  }

  void find(const table_keys& probe, const match_output<Row>& out) const override {
    find_directly(this->call_, hashed_ref_of<Row>(set_.get()), range_codes<Code>(probe, layout_),
                  out);
  }

 private:
  code_layout layout_;
  code_set<Code, Space> set_;
};

}  // namespace cubby::detail::relational
