// Copies the bytes that an insertion's new keys point to, so that the container owns them.
#pragma once

#include <cubby/relational/detail/index/id_table_owner.cuh>
#include <cubby/relational/detail/keys/string_pieces.cuh>

namespace cubby::detail::relational {

/// The keys with the ids from `first` on, their slots, and their strings as they were inserted.
/// Each key has `per_key` of those, in a row.
template <class K, class Id, class Space>
struct new_keys {
  static constexpr u32 per_key = key_parts<K>::strings;

  id_table_ref<K, Id, Space> ids;
  std::size_t first;
  u64* slots;
  string_key* strings;

  [[nodiscard]] CUBBY_HD K& key_with(std::size_t string) const {
    return ids.keys[first + string / per_key];
  }
};

template <class K, class Id, class Space>
struct measure_new_string : new_keys<K, Id, Space> {
  CUBBY_HD void operator()(std::size_t i, u64* bytes) const {
    const K key = this->key_with(i);
    bool is_inline = true;
    key_parts<K>::map_strings(key, [&](const string_key& string, u32 place) {
      if (string_access::is_inline(string)) return string;
      is_inline = false;
      if (place == i % this->per_key) *bytes = (this->strings[i] = string).size();
      return string;
    });
    if (is_inline || i % this->per_key != 0) return;
    this->slots[i / this->per_key] =
        this->ids.table.template find<hashing::concurrent_writes::none>(key).slot;
  }
};

/// The worker of a key's first string points all of them at their copies.
template <class K, class Id, class Space>
struct relocate_new_key : new_keys<K, Id, Space> {
  prefix_sums<> starts;
  const u8* bytes;

  CUBBY_HD void operator()(std::size_t i, u64 start) const {
    if (i == starts.count || i % this->per_key != 0 || starts.before(i + this->per_key) == start)
      return;
    K& key = this->key_with(i);
    key = key_parts<K>::map_strings(key, [&](const string_key& string, u32 place) {
      return string_access::relocated(string, bytes + starts.before(i + place));
    });
    this->ids.table.replace_key(this->slots[i / this->per_key], key);
  }
};

/// Returns the memory that the keys with ids in [first, last) point to from now on.
template <class Space, class K, class Id>
buffer<u8, Space> own_strings(const call<Space>& call, const id_table_owner<K, Id, Space>& index,
                              std::size_t first, std::size_t last) {
  const std::size_t count = (last - first) * key_parts<K>::strings;
  auto slots = allocate<u64>(call, last - first, index.resource());
  auto strings = allocate<string_key>(call, count, index.resource());
  auto sums = allocate<u64>(call, prefix_sums<>::length_for(count), index.resource());
  const new_keys<K, Id, Space> added{index.view(), first, slots.data(), strings.data()};
  const prefix_sums<> starts{sums.data(), count};
  compute_prefix_sums(call, starts, measure_new_string<K, Id, Space>{added}, index.resource());
  auto bytes = allocate<u8>(call, starts.total(call), index.resource());
  if (bytes.empty()) return bytes;
  copy_strings(call, starts, bytes.size(), strings.data(),
               relocate_new_key<K, Id, Space>{added, starts, bytes.data()}, bytes.data());
  return bytes;
}

}  // namespace cubby::detail::relational
