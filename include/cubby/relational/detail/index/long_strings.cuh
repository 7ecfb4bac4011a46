// Interns the long strings of a batch with those that a container's table already holds.
#pragma once

#include <cubby/hash/detail/table_ref.cuh>
#include <cubby/relational/detail/keys/intern_strings.cuh>

namespace cubby::detail::relational {

/// Keys that the user has made are not checked, and so may have long strings too.
template <null_rows Nulls, std::size_t... I, class... Readers>
bool may_have_long_strings(const row_keys_of<Nulls, std::index_sequence<I...>, Readers...>& batch) {
  const auto of_column = []([[maybe_unused]] const auto& reader) {
    using Reader = remove_cvref_t<decltype(reader)>;
    if constexpr (is_string_reader<Reader>) {
      return reader.has_long_strings;
    } else {
      return key_parts<typename Reader::value_type>::has_strings;
    }
  };
  return (of_column(field_at<I>(batch.columns)) || ...);
}

/// Points a row's long strings at those of the stored key that has the same digests.
template <class Table, class Batch>
struct point_at_stored_key {
  using parts = key_parts<typename Batch::key_type>;

  Table table;
  Batch batch;

  CUBBY_HD void operator()(std::size_t row) const {
    if (!batch.has(row)) return;
    bool has_digest = false;
    const auto pattern = parts::map_strings(batch.key(row), [&](const string_key& string, u32) {
      if (!string_access::has_digest(string)) return string;
      has_digest = true;
      return string_access::pattern_of(string);
    });
    if (!has_digest) return;
    const auto where = table.template find<hashing::concurrent_writes::none>(pattern);
    if (where.found()) point(row, table.key_at(where), std::make_index_sequence<parts::count>{});
  }

  template <class K, std::size_t... I>
  CUBBY_HD void point(std::size_t row, const K& stored, std::index_sequence<I...>) const {
    (point_part<I>(row, stored), ...);
  }

  template <std::size_t I, class K>
  CUBBY_HD void point_part([[maybe_unused]] std::size_t row,
                           [[maybe_unused]] const K& stored) const {
    if constexpr (is_string_reader<remove_cvref_t<decltype(field_at<I>(batch.columns))>>) {
      const auto& reader = field_at<I>(batch.columns);
      const string_key string = parts::template get<I>(stored);
      if (reader.interned != nullptr && string.size() > string_piece_bytes)
        reader.interned[piece_index(reader.offsets[row])].equal = copy_bits<u64>(string.data());
    }
  }
};

template <null_rows Nulls, std::size_t... I, class... Readers>
void skip_long_strings(row_keys_of<Nulls, std::index_sequence<I...>, Readers...>& batch) {
  const auto skip = []([[maybe_unused]] auto&& reader) {
    if constexpr (is_string_reader<remove_cvref_t<decltype(reader)>>) {
      reader.has_long_strings = false;
      reader.max_size = string_piece_bytes;
    }
  };
  (skip(field_at<I>(batch.columns)), ...);
}

enum class batch_use : u8 { insert, lookup, lookup_async };

/// Prepares a batch for the table of `owner`, which has no long strings unless `holds_long`. A
/// lookup then need not read those of the batch.
template <class Space, class Owner, class Batch>
[[nodiscard]] interned_strings<Space> intern_for_table([[maybe_unused]] const call<Space>& call,
                                                       [[maybe_unused]] const Owner& owner,
                                                       [[maybe_unused]] bool holds_long,
                                                       [[maybe_unused]] batch_use use,
                                                       [[maybe_unused]] Batch& batch) {
  if constexpr (may_have_strings<Batch>) {
    if (use != batch_use::insert && !holds_long) skip_long_strings(batch);
    string_interner<Space> interner(call, owner.bytes().resource(), use != batch_use::lookup_async,
                                    batch);
    if (use == batch_use::insert) interner.point_at_duplicates();
    if (holds_long && !interner.empty()) {
      for_each_index(call, batch.size(),
                     point_at_stored_key<typename Owner::table_type, Batch>{owner.get(), batch});
    }
    return interner.verify();
  } else {
    return {};
  }
}

}  // namespace cubby::detail::relational
