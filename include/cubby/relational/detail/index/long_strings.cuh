// Copies the long strings that an insertion has added, so that the index owns their bytes.
#pragma once

#include <cubby/core/detail/parallel/prefix_sums.cuh>
#include <cubby/relational/detail/index/id_table_owner.cuh>

namespace cubby::detail::relational {

/// The keys with the ids from `first` on, and their slots.
template <class Table>
struct new_keys {
  Table ids;
  std::size_t first;
  u64* slots;

  [[nodiscard]] CUBBY_HD auto& key(std::size_t i) const { return ids.keys[first + i]; }
};

template <class Table>
struct external_bytes_of_key : new_keys<Table> {
  CUBBY_HD void operator()(std::size_t i, u64* bytes) const {
    const auto key = this->key(i);
    *bytes = key_parts<std::remove_const_t<decltype(key)>>::external_bytes(key);
    if (*bytes != 0)
      this->slots[i] = this->ids.table.template find<hashing::concurrent_writes::none>(key).slot;
  }
};

template <class Table>
struct relocate_new_key : new_keys<Table> {
  prefix_sums<> starts;
  u8* bytes;

  CUBBY_HD void operator()(std::size_t i) const {
    if (!starts.is_kept(i)) return;
    auto& key = this->key(i);
    key = key_parts<remove_cvref_t<decltype(key)>>::relocated(key, bytes + starts.before(i));
    this->ids.table.replace_key(this->slots[i], key);
  }
};

/// Returns the memory that the keys with ids in [first, last) point to from now on.
template <class Space, class K, class Id>
buffer<u8, Space> copy_long_strings(const call<Space>& call,
                                    const id_table_owner<K, Id, Space>& index, std::size_t first,
                                    std::size_t last) {
  using Table = id_table_ref<K, Id, Space>;
  auto slots = allocate<u64>(call, last - first, index.resource());
  auto sums = allocate<u64>(call, prefix_sums<>::length_for(last - first), index.resource());
  const new_keys<Table> added{index.view(), first, slots.data()};
  const prefix_sums<> starts{sums.data(), last - first};
  compute_prefix_sums(call, starts, external_bytes_of_key<Table>{added}, index.resource());
  auto bytes = allocate<u8>(call, starts.total(call), index.resource());
  for_each_index(call, last - first, relocate_new_key<Table>{added, starts, bytes.data()});
  return bytes;
}

}  // namespace cubby::detail::relational
