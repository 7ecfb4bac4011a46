// The key tables for columns that pack into a code of 32 or 64 bits.
#pragma once

#include <cubby/relational/detail/join/key_table.cuh>
#include <cubby/relational/detail/join/warp_tile.cuh>
#include <cubby/relational/detail/keys/key_codes.cuh>

namespace cubby::detail::relational {

template <class Code>
code_batch<Code> codes_of(const join_keys& keys) {
  return {packed_keys::of(keys.columns, null_rows::skipped), keys.rows};
}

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
  code_batch<Code> from;
  Code* out;

  CUBBY_HD void operator()(std::size_t worker) const {
    const tile own(worker);
    const auto rows = own.batch(from.count);
    Code codes[tile::items];
    from.keys.load(rows, codes);
    for_each_item<tile::items>(rows.present, [&](u32 i) { out[own.row(i)] = codes[i]; });
  }
};

template <class Code>
struct has_code {
  code_batch<Code> codes;

  CUBBY_HD bool operator()(std::size_t row) const { return codes.has(row); }
};

template <class Code, class Row>
struct store_selected_code {
  code_batch<Code> from;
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
  code_batch<Code> codes;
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

/// Looks up the codes as it makes them.
template <class Code, class Row, class Space, class Ref>
struct find_codes {
  using tile = warp_tile<Space, coded_items>;
  Ref value_of;
  code_batch<Code> probe;
  match_output<Row> out;

  CUBBY_HD void operator()(std::size_t worker) const {
    const tile own(worker);
    const auto rows = own.batch(probe.count);
    Code codes[tile::items];
    const u32 valid = probe.keys.load(rows, codes);
    Row values[tile::items];
    for_each_item<tile::items>([&](u32 i) { values[i] = value_of(codes[i]); });
    for_each_item<tile::items>(rows.present, [&](u32 i) {
      out.write(own.row(i), (valid >> i & 1) != 0 ? values[i] : no_id<Row>);
    });
  }
};

template <class Code, class Space, class Ref, class Row>
void find_directly(const call<Space>& call, const Ref& table, const join_keys& probe,
                   const match_output<Row>& out) {
  using find = find_codes<Code, Row, Space, Ref>;
  for_each_index(call, find::tile::workers_for(probe.rows),
                 find{table, codes_of<Code>(probe), out});
}

template <class Space, class Owner, class Row>
void find_hashed(const call<Space>& call, const Owner& owner, const join_keys& probe,
                 const match_output<Row>& out) {
  using Table = typename Owner::table_type;
  find_directly<typename Table::key_type>(call, hashed_ref<Table, Row>{owner.get()}, probe, out);
}

/// The table of a `join_table`, over the codes.
template <class Code, class Row, class Space>
class code_table final : public key_table<Row, Space> {
  using build_type = join_build<Code, Row, Space>;

 public:
  /// Waits.
  code_table(const call<Space>& call, const join_keys& keys, const resource_ptr<Space>& resource)
      : key_table<Row, Space>(call, keys.rows, resource), build_(build(codes_of<Code>(keys))) {
    this->lists_ = build_.take_lists();
  }

  void find(const join_keys& probe, const match_output<Row>& out) const override {
    const auto& owner = build_.owner();
    if (owner.bytes().size() <= max_direct_probe_bytes<Space>)
      return find_hashed(this->call_, owner, probe, out);
    const code_batch<Code> codes = codes_of<Code>(probe);
    buffer<Code, Space> memory;
    look_up_ids(this->call_, owner, store(codes, memory), out.values, out.flags);
    if (codes.may_skip)
      for_each_index(this->call_, probe.rows, unmatch_null<Code, Row>{codes, out});
  }

 private:
  /// A null gets any code. One column of integers that fill a code is used where it is.
  stored_codes<Code> store(const code_batch<Code>& codes, buffer<Code, Space>& memory) const {
    const column_ref& first = codes.keys.columns[0];
    if (first.format.bytes == sizeof(Code) && !first.format.is_real())
      return {first.data, codes.count};
    using write = store_codes<Code, Space>;
    memory = allocate<Code>(this->call_, codes.count, this->resource_);
    for_each_index(this->call_, write::tile::workers_for(codes.count), write{codes, memory.data()});
    return {memory.data(), codes.count};
  }

  [[nodiscard]] build_type build(const code_batch<Code>& codes) const {
    const call<Space>& call = this->call_;
    buffer<Code, Space> memory;
    if (!codes.may_skip) return {call, store(codes, memory), this->resource_};
    selection<Space> valid(call, codes.count, has_code<Code>{codes}, this->resource_);
    memory = allocate<Code>(call, valid.size(call), this->resource_);
    auto rows = allocate<Row>(call, memory.size(), this->resource_);
    for_each_index(call, codes.count,
                   store_selected_code<Code, Row>{codes, valid.view(), memory.data(), rows.data()});
    return {call, stored_codes<Code>{memory.data(), memory.size()}, this->resource_, rows.data()};
  }

  build_type build_;
};

/// Tells only which rows have a match. Twice as many of its keys stay in the cache.
template <class Code, class Row, class Space>
class code_set_table final : public key_table<Row, Space> {
 public:
  code_set_table(const call<Space>& call, const join_keys& keys,
                 const resource_ptr<Space>& resource)
      : key_table<Row, Space>(call, keys.rows, resource),
        set_(call, keys.rows, 0.5, {}, {}, resource) {
    if (keys.rows != 0)
      hashing::insert_direct(call, set_.get(), codes_of<Code>(keys), hashing::keep_existing{});
  }

  void find(const join_keys& probe, const match_output<Row>& out) const override {
    find_hashed(this->call_, set_, probe, out);
  }

 private:
  code_set<Code, Space> set_;
};

}  // namespace cubby::detail::relational
