// The two layouts of entries, packed and wide, behind one interface for the table's probing.
#pragma once

#include <cubby/hash/detail/table/cells.cuh>

namespace cubby::detail::hashing {

/// A value that is made only once its slot has been won.
template <class Make>
struct lazy_value {
  const Make& make;
};

/// Frees a reserved cell again if making its value throws, as it can on the host. No insertion has
/// passed the cell meanwhile.
template <class Word>
class reservation {
 public:
  CUBBY_HD reservation(Word& tag, Word free_tag) : tag_(&tag), free_tag_(free_tag) {}
  reservation(const reservation&) = delete;
  reservation& operator=(const reservation&) = delete;
  CUBBY_HD ~reservation() {
    if (tag_ != nullptr) atomic_store(tag_, free_tag_);
  }

  template <class V, class Make>
  CUBBY_HD V fill(const lazy_value<Make>& value) {
    const V made = value.make();
    tag_ = nullptr;
    return made;
  }

 private:
  Word* tag_;
  Word free_tag_;
};

/// Keys and values of up to 8 bytes each, in the cells themselves.
///
/// The three keys whose bits equal a sentinel are stored complemented, in a group of their own past
/// the end of the table. So no key is reserved.
template <class K, class V>
struct packed_slots {
  static constexpr bool packed = true;
  static constexpr bool has_values = !std::is_same_v<V, no_value>;
  static constexpr std::size_t entry_bytes = 0;

  using word = uint_of<max(max(sizeof(K), sizeof(V)), 4)>;
  using cell = std::conditional_t<has_values, pair_cell<word>, tag_cell<word>>;

  cell* cells;

  static CUBBY_HD packed_slots over(void* cells, void* /*entries*/) {
    return {static_cast<cell*>(cells)};
  }

  static CUBBY_HD cell make_cell(word tag, [[maybe_unused]] const V& value) {
    if constexpr (has_values) {
      return {tag, copy_bits<word>(value)};
    } else {
      return {tag};
    }
  }

  static CUBBY_HD V value_in([[maybe_unused]] const cell& seen) {
    if constexpr (has_values) {
      return copy_bits<V>(seen.value);
    } else {
      return {};
    }
  }

  /// The tag under which `key` is stored. Moves `probe` to the extra group if the key is a
  /// sentinel.
  static CUBBY_HD word tag_of(const K& key, probe_sequence& probe, const table_shape& shape) {
    const word bits = key_bits(key);
    if (!is_sentinel(bits)) return bits;
    probe.move_to(shape.groups);
    return ~bits;
  }

  [[nodiscard]] CUBBY_HD K key_at(u64, const cell& seen, bool past_the_end) const {
    return copy_bits<K>(past_the_end ? static_cast<word>(~seen.tag) : seen.tag);
  }

  template <bool Coherent>
  [[nodiscard]] CUBBY_HD V value_at(u64, const cell& seen) const {
    return value_in(seen);
  }

  template <bool Exclusive>
  [[nodiscard]] CUBBY_HD claim_result<word> claim(u64 slot, const cell& seen, word tag, const K&,
                                                  const V& value) const {
    return claim_cell<Exclusive>(cells + slot, seen, make_cell(tag, value));
  }

  template <bool Exclusive, class Make>
  [[nodiscard]] CUBBY_HD claim_result<word> claim(u64 slot, const cell& seen, word tag, const K&,
                                                  const lazy_value<Make>& value) const {
    const auto result = reserve_cell(cells + slot, seen);
    if (!result.won) return result;
    const V made = reservation<word>(cells[slot].tag, seen.tag).template fill<V>(value);
    device_fence();  // Whoever finds the value also sees what making it wrote.
    publish_cell(cells + slot, make_cell(tag, made));
    return result;
  }

  [[nodiscard]] CUBBY_HD auto& stored(u64 slot) const {
    return reinterpret_cast<word_value<V, word>&>(cells[slot].value);
  }
};

template <class K, class V>
struct wide_entry {
  uninitialized<K> key;
  atomic_value<V> value;
};

template <class K>
struct wide_entry<K, no_value> {
  uninitialized<K> key;
};

/// Any keys and values. Cells hold fingerprints, and entries lie in a parallel array, so the user's
/// equality sees only keys that the user gave.
template <class K, class V>
struct wide_slots {
  static constexpr bool packed = false;
  static constexpr bool has_values = !std::is_same_v<V, no_value>;

  using word = u32;
  using cell = tag_cell<word>;
  using entry = wide_entry<K, V>;
  static constexpr std::size_t entry_bytes = sizeof(entry);

  cell* cells;
  entry* entries;

  static CUBBY_HD wide_slots over(void* cells, void* entries) {
    return {static_cast<cell*>(cells), static_cast<entry*>(entries)};
  }

  static CUBBY_HD word tag_of(const K&, const probe_sequence& probe, const table_shape&) {
    return min(probe.secondary_hash(), busy_tag<word> - 1);
  }

  [[nodiscard]] CUBBY_HD const K& key_at(u64 slot, const cell&, bool) const {
    return entries[slot].key.get();
  }

  template <bool Coherent>
  [[nodiscard]] CUBBY_HD V value_at([[maybe_unused]] u64 slot, const cell&) const {
    if constexpr (has_values) {
      return entries[slot].value.template get<Coherent>();
    } else {
      return {};
    }
  }

  /// `value` is a `V` or a `lazy_value`.
  template <bool Exclusive, class Value>
  [[nodiscard]] CUBBY_HD claim_result<word> claim(u64 slot, const cell& seen, word tag,
                                                  const K& key,
                                                  [[maybe_unused]] const Value& value) const {
    const auto result = claim_cell<Exclusive>(cells + slot, seen, cell{busy_tag<word>});
    if (!result.won) return result;
    entries[slot].key = copy_bits<uninitialized<K>>(key);
    if constexpr (!std::is_same_v<Value, V>) {
      entries[slot].value.set(reservation<word>(cells[slot].tag, seen.tag).template fill<V>(value));
    } else if constexpr (has_values) {
      entries[slot].value.set(value);
    }
    device_fence();
    atomic_store(&cells[slot].tag, tag);
    return result;
  }

  [[nodiscard]] CUBBY_HD auto& stored(u64 slot) const { return entries[slot].value; }
};

template <class K, class V, class Equal>
using slots_for =
    std::conditional_t<is_bitwise_comparable<K, Equal> && sizeof(K) <= 8 && sizeof(V) <= 8,
                       packed_slots<K, V>, wide_slots<K, V>>;

}  // namespace cubby::detail::hashing
