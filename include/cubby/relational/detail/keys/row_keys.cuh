// The key of each row of a user's columns, as a batch for the hash table.
#pragma once

#include <cubby/hash/detail/bulk_calls.cuh>
#include <cubby/relational/detail/keys/column_readers.cuh>

namespace cubby::detail::relational {

/// Whether rows with a null in their key are skipped, as in a join, or grouped.
enum class null_rows : u8 { skipped, kept };

template <null_rows Nulls, class Indices, class... Readers>
struct row_keys_of;

/// If nulls are kept, the key gets one more part, with a bit set for each column that is null.
template <null_rows Nulls, std::size_t... I, class... Readers>
struct row_keys_of<Nulls, std::index_sequence<I...>, Readers...> {
  using null_bits = uint_of<ceil_div(sizeof...(I), 8)>;
  static constexpr bool marks_nulls = Nulls == null_rows::kept && (Readers::has_mask || ...);
  /// Whether `has` can be false.
  static constexpr bool is_masked = Nulls == null_rows::skipped && (Readers::is_masked || ...);
  using key_type = std::conditional_t<
      marks_nulls, composite_key<typename Readers::value_type..., null_bits>,
      std::conditional_t<sizeof...(I) == 1, type_at<0, typename Readers::value_type...>,
                         composite_key<typename Readers::value_type...>>>;

  trivial_tuple<Readers...> columns;
  std::size_t count;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const {
    return !is_masked || (field_at<I>(columns).has(i) && ...);
  }
  [[nodiscard]] static CUBBY_HD hashing::no_value value(std::size_t) { return {}; }

  [[nodiscard]] CUBBY_HD key_type key(std::size_t i) const {
    if constexpr (marks_nulls) {
      const u32 nulls = ((field_at<I>(columns).has(i) ? 0U : 1U << I) | ...);
      return key_type(((nulls >> I & 1) != 0 ? in_words<typename Readers::value_type>{}.get()
                                             : field_at<I>(columns)[i])...,
                      static_cast<null_bits>(nulls));
    } else {
      return key_type(field_at<I>(columns)[i]...);
    }
  }
};

template <null_rows Nulls, class... Readers>
using row_keys = row_keys_of<Nulls, std::index_sequence_for<Readers...>, Readers...>;

template <null_rows Nulls, class... Readers>
row_keys<Nulls, Readers...> make_row_keys(std::size_t rows, const Readers&... readers) {
  return {trivial_tuple<Readers...>::of(readers...), rows};
}

template <null_rows Nulls, class Space, class Keys>
auto read_keys(const column_checker<Space>& check, const Keys& keys) {
  return make_row_keys<Nulls>(check.rows, check("keys", keys));
}

template <null_rows Nulls, class Space, class... Columns>
auto read_keys(const column_checker<Space>& check, const key_columns<Columns...>& keys) {
  const auto read = [&](const auto&... column) {
    std::size_t index = 0;
    (check.call.check_length(message("key column ", index++).c_str(), std::size(column),
                             check.rows),
     ...);
    return make_row_keys<Nulls>(check.rows, check("a key column", column)...);
  };
  return std::apply(read, keys.columns);
}

/// Checks the keys of a call on a container whose key type is `K`, and returns their batch.
template <class K, class Space, class Keys>
auto read_keys_as(const call<Space>& call, const Keys& keys, const resource_ptr<Space>& resource,
                  atomic_minimum* bad_string = nullptr) {
  auto batch = read_keys<null_rows::skipped>(
      column_checker<Space>{call, std::size(keys), bad_string, resource}, keys);
  static_assert(std::is_same_v<typename decltype(batch)::key_type, K>,
                "cubby: the keys do not have this key type; strings have string_key, and "
                "key_columns have a composite_key of their types");
  return batch;
}

template <class Row>
inline constexpr bool is_row_type =
    std::is_integral_v<Row> && std::is_signed_v<Row> && (sizeof(Row) == 4 || sizeof(Row) == 8);

template <class Row>
void check_row_count(const named_call& call, u64 count, const char* what) {
  static_assert(is_row_type<Row>,
                "cubby: ids and row numbers are signed integers of 32 or 64 bits");
  if (fits<Row>(count)) return;
  call.fail<capacity_error>(count, " ", what, " are more than the ", max_value<Row>,
                            " that the row type can count; use std::int64_t");
}

}  // namespace cubby::detail::relational
