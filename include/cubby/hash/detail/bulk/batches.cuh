// A batch is the input of a bulk insertion: `size()` items, of which those that pass `has(i)` are
// inserted as `key(i)` and `value(i)`.
#pragma once

#include <cubby/core/detail/runtime/ranges.cuh>
#include <cubby/hash/detail/table_ref.cuh>

namespace cubby::detail::hashing {

/// An input that gives the same value everywhere.
template <class V>
struct constant_input {
  V value;
  CUBBY_HD V operator[](std::ptrdiff_t) const { return value; }
};

/// An input that gives each position its own index.
struct counting_input {
  CUBBY_HD u64 operator[](std::ptrdiff_t index) const { return static_cast<u64>(index); }
};

/// Keys and values from two inputs. Skips an item whose key, or integer value, would narrow.
template <class K, class V, class Keys, class Values>
struct pair_batch {
  static constexpr bool checks_values =
      may_narrow<V, Values> && std::is_integral_v<V> && !std::is_same_v<V, bool>;
  static constexpr bool is_masked = may_narrow<K, Keys> || checks_values;

  Keys keys;
  Values values;
  std::size_t count;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const {
    return reads_exactly<K>(keys, i) && (!checks_values || reads_exactly<V>(values, i));
  }
  [[nodiscard]] CUBBY_HD K key(std::size_t i) const { return read_as<K>(keys, i); }
  [[nodiscard]] CUBBY_HD V value(std::size_t i) const { return read_as<V>(values, i); }
};

template <class K, class V, class Keys, class Values>
pair_batch<K, V, Keys, Values> make_batch(Keys keys, Values values, std::size_t count) {
  return {std::move(keys), std::move(values), count};
}

template <class Batch>
struct batch_slice {
  Batch whole;
  std::size_t first;
  std::size_t count;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const { return whole.has(first + i); }
  [[nodiscard]] CUBBY_HD auto key(std::size_t i) const { return whole.key(first + i); }
  [[nodiscard]] CUBBY_HD auto value(std::size_t i) const { return whole.value(first + i); }

  /// At most `length` items, from `offset` on.
  [[nodiscard]] CUBBY_HD batch_slice slice(std::size_t offset, std::size_t length) const {
    return {whole, first + offset, min(length, count - min(offset, count))};
  }
};

/// An array of a packed table's cells: whole entries, or tags alone.
template <class Table, class Cell>
struct cell_batch {
  const Cell* cells;
  std::size_t count;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] static CUBBY_HD bool has(std::size_t) { return true; }
  [[nodiscard]] CUBBY_HD auto key(std::size_t i) const { return Table::key_in(Cell(cells[i])); }
  [[nodiscard]] CUBBY_HD auto value(std::size_t i) const {
    if constexpr (std::is_same_v<Cell, typename Table::cell>) {
      return Table::value_in(Cell(cells[i]));
    } else {
      return no_value{};
    }
  }
};

/// Every entry of another table.
template <class Table>
struct table_batch {
  Table table;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return table.slot_count(); }
  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const { return table.is_occupied(i); }
  [[nodiscard]] CUBBY_HD auto key(std::size_t i) const {
    return table.key_at(table.at_readonly(i));
  }
  [[nodiscard]] CUBBY_HD auto value(std::size_t i) const {
    return table.value_at(table.at_readonly(i));
  }
};

/// The keys of a batch that a table lacks.
template <class Batch, class Table>
struct absent_keys : Batch {
  Table table;

  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const {
    return Batch::has(i) && !table.template find<concurrent_writes::none>(Batch::key(i)).found();
  }
  [[nodiscard]] static CUBBY_HD no_value value(std::size_t) { return {}; }
};

/// One item of a batch, in registers.
template <class Table>
struct batch_item {
  using K = typename Table::key_type;
  using V = typename Table::mapped_type;

  in_words<K> key;
  in_words<V> value;

  /// Returns false if the batch has no such item.
  template <class Batch>
  CUBBY_HD bool read(const Batch& batch, std::size_t index, bool in_range) {
    if (!in_range || !batch.has(index)) return false;
    key.set(batch.key(index));
    if constexpr (std::is_same_v<decltype(batch.value(index)), V>) value.set(batch.value(index));
    return true;
  }
};

}  // namespace cubby::detail::hashing
