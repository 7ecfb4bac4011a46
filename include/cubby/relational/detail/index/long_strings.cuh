// What may follow an insertion: copying the new long strings, and putting the new ids in order.
#pragma once

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/relational/detail/index/numbering.cuh>

namespace cubby::detail {

/// The keys with the ids from `first` on, and their slots.
template <class Table>
struct new_keys {
  Table ids;
  std::size_t first;
  u64* slots;

  [[nodiscard]] CUBBY_HD auto& key(std::size_t i) const { return ids.keys[first + i]; }
};

template <class Table>
struct measure_new_key : new_keys<Table> {
  CUBBY_HD void operator()(std::size_t i, u64* bytes) const {
    const auto key = this->key(i);
    *bytes = key_parts<std::remove_const_t<decltype(key)>>::outside_bytes(key);
    if (*bytes != 0) this->slots[i] = this->ids.table.template find<writers::none>(key).slot;
  }
};

template <class Table>
struct move_new_key : new_keys<Table> {
  running_totals<> starts;
  u8* bytes;

  CUBBY_HD void operator()(std::size_t i) const {
    if (!starts.is_kept(i)) return;
    auto& key = this->key(i);
    key = key_parts<remove_cvref_t<decltype(key)>>::moved(key, bytes + starts.before(i));
    this->ids.table.replace_key(this->slots[i], key);
  }
};

/// Returns the memory that the keys with ids in [first, last) point to from now on.
template <class Space, class K, class Id>
buffer<u8, Space> copy_long_strings(const call<Space>& call, const numbering<K, Id, Space>& index,
                                    std::size_t first, std::size_t last) {
  using Table = id_table<K, Id, Space>;
  auto slots = allocate<u64>(call, last - first, index.resource());
  auto sums = allocate<u64>(call, running_totals<>::length_for(last - first), index.resource());
  const new_keys<Table> added{index.view(), first, slots.data()};
  const running_totals<> starts{sums.data(), last - first};
  compute_totals(call, starts, measure_new_key<Table>{added}, index.resource());
  auto bytes = allocate<u8>(call, starts.total(call), index.resource());
  for_each_index(call, last - first, move_new_key<Table>{added, starts, bytes.data()});
  return bytes;
}

/// Each step runs over the rows. The ids from `first` on are new.
template <class K, class Id, class Space>
struct appearances {
  id_table<K, Id, Space> table;
  Id* ids;
  Id first;
  atomic_minimum* first_rows;

  [[nodiscard]] CUBBY_HD atomic_minimum& first_row_of(Id id) const {
    return first_rows[id - first];
  }
};

template <class Appearances>
struct note_appearance : Appearances {
  CUBBY_HD void operator()(std::size_t row) const {
    if (this->ids[row] < this->first) return;
    atomic_minimum& first_row = this->first_row_of(this->ids[row]);
#ifdef __CUDA_ARCH__
    if (first_row.value() <= row) return;  // From L1, which is enough to rule most rows out.
#endif
    first_row.update(row);
  }
};

template <class Appearances>
struct is_first_appearance : Appearances {
  CUBBY_HD bool operator()(std::size_t row) const {
    return this->ids[row] >= this->first && this->first_row_of(this->ids[row]).value() == row;
  }
};

template <class Appearances, class Batch>
struct reassign_id : Appearances {
  Batch batch;
  selection_view firsts;

  CUBBY_HD void operator()(std::size_t row) const {
    auto& id = this->ids[row];
    if (id < this->first) return;
    id = this->first +
         static_cast<remove_cvref_t<decltype(id)>>(firsts.place(this->first_row_of(id).value()));
    if (!firsts.has(row)) return;
    const auto& table = this->table.table;
    // Equal keys may differ, and the first row's is the one to keep.
    const auto where = table.template find<writers::any>(batch.key(row));
    this->table.keys[id] =
        remove_cvref_t<decltype(table)>::packed ? table.key_at(where) : batch.key(row);
    table.combine(where.slot, id, replace{});
  }
};

/// Reorders the ids in [first, last), which `batch` has just been given, by the first row that has
/// each.
template <class Space, class K, class Id, class Batch>
void order_by_appearance(const call<Space>& call, const numbering<K, Id, Space>& index,
                         const Batch& batch, Id* ids, std::size_t first, std::size_t last) {
  using state = appearances<K, Id, Space>;
  auto first_rows = allocate<atomic_minimum>(call, last - first, index.resource());
  call.fill_bytes(first_rows.data(), 0, first_rows.size() * sizeof(atomic_minimum));
  const state seen{index.view(), ids, static_cast<Id>(first), first_rows.data()};
  for_each_index(call, batch.size(), note_appearance<state>{seen});
  selection<Space> firsts(call, batch.size(), is_first_appearance<state>{seen}, index.resource());
  for_each_index(call, batch.size(), reassign_id<state, Batch>{seen, batch, firsts.view()});
}

}  // namespace cubby::detail
