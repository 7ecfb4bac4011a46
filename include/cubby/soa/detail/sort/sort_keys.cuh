// Packs a row's key columns into one sortable word.
#pragma once

#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/soa/detail/storage.cuh>

namespace cubby {

template <class Field>
struct descending;

namespace detail::columnar {

template <class Key>
struct sort_field {
  using type = Key;
  static constexpr bool reversed = false;
};

template <class Field>
struct sort_field<descending<Field>> {
  using type = Field;
  static constexpr bool reversed = true;
};

template <class... Keys>
inline constexpr u32 key_bytes = (0 + ... + sizeof(typename sort_field<Keys>::type::value_type));

/// Columns of up to 8 bytes in all, as one word that sorts as they do.
template <class Layout, class... Keys>
struct sort_keys {
  static_assert(((sort_field<Keys>::type::kind == field_kind::column) && ...),
                "cubby: rows can be sorted only by a plain column");
  static constexpr u32 bytes = key_bytes<Keys...>;
  using word = uint_of<max(bytes, 4)>;

  soa_storage<Layout> source;
  /// The result of the previous round, or null in the first.
  const u64* previous_order;

  [[nodiscard]] CUBBY_HD u64 row_at(std::size_t i) const {
    return previous_order == nullptr ? i : previous_order[i];
  }

  [[nodiscard]] CUBBY_HD word key_of(u64 row) const {
    word packed = 0;
    ((packed = append_key<Keys>(packed, row)), ...);
    return packed;
  }

  template <class Key>
  [[nodiscard]] CUBBY_HD word append_key(word packed, u64 row) const {
    auto key = sort_key(source.template get<typename sort_field<Key>::type>().data[row]);
    if (sort_field<Key>::reversed) key = static_cast<decltype(key)>(~key);
    if constexpr (sizeof key == sizeof(word)) {
      return key;
    } else {
      return packed << 8 * sizeof key | key;
    }
  }
};

}  // namespace detail::columnar
}  // namespace cubby
