// Interns the long strings of a call, so that its hash table need not read them.
//
// With a thread for each piece, one pass computes their digests. Each string is then pointed at
// another with that digest, and a second pass undoes this wherever their bytes differ. Keys with
// equal addresses are equal, and those with different digests are not. One thread still compares
// any others, so a collision costs time and never changes a result.
#pragma once

#include <vector>

#include <cubby/relational/detail/keys/number_format.cuh>
#include <cubby/relational/detail/keys/row_keys.cuh>
#include <cubby/relational/detail/keys/string_pieces.cuh>

namespace cubby::detail::relational {

/// A column of strings, and an `interned_string` for each piece. A long string uses its first.
struct interned_column {
  const void* offsets;
  u32 offset_bytes;
  std::size_t rows;
  byte_range text;
  /// Earlier pieces belong to no row, and have no `interned_string`.
  std::size_t first_piece = 0;
  interned_string* strings = nullptr;
  /// Set if an offset is bad. Pieces cannot be found then, and nothing is interned.
  u64* is_malformed = nullptr;

  [[nodiscard]] CUBBY_HD std::size_t pieces() const {
    return piece_index(text.size()) - first_piece;
  }

  [[nodiscard]] CUBBY_HD u64 offset(std::size_t row) const {
    return offset_bytes == 4 ? load_word<u32>(offsets, row) : load_word<u64>(offsets, row);
  }

  CUBBY_HD bool find(std::size_t index, string_piece& piece) const {
    const auto offset_of = [&](std::size_t row) { return offset(row); };
    return *is_malformed == 0 && find_piece(first_piece + index, rows, offset_of, piece);
  }
};

struct note_bad_offsets : interned_column {
  CUBBY_HD void operator()(std::size_t row) const {
    if (!is_valid_string(offset(row), offset(row + 1), text.size())) atomic_store(is_malformed, 1);
  }
};

struct digest_piece : interned_column {
  CUBBY_HD void operator()(std::size_t index) const {
    string_piece piece{};
    if (!find(index, piece)) return;
    const u8* own = text.first + piece.begin;
    interned_string& string = strings[piece_index(piece.begin)];
    atomic_add(&string.digest, byte_range{own, own + piece.size}.digest(piece.first, piece.last));
    if (piece.first != 0) return;
    string.size = piece.size;
    string.own = string.equal = copy_bits<u64>(own);
  }
};

/// Points each string at the first with its size and digest to enter a linear probing table.
struct point_at_duplicate {
  interned_string* strings;
  /// A slot is 0, or one more than an index of `strings`.
  u64* slots;
  u64 slot_count;

  CUBBY_HD void operator()(std::size_t index) const {
    interned_string& string = strings[index];
    if (string.size == 0) return;
    for (u64 slot = mix(string.digest) % slot_count;; slot = (slot + 1) % slot_count) {
      u64 seen = atomic_load(slots + slot);
      if (seen == 0) seen = atomic_cas(slots + slot, 0, index + 1);
      if (seen == 0) return;
      const interned_string& other = strings[seen - 1];
      if (other.digest != string.digest || other.size != string.size) continue;
      string.equal = other.own;
      return;
    }
  }
};

struct verify_piece : interned_column {
  CUBBY_HD void operator()(std::size_t index) const {
    string_piece piece{};
    if (!find(index, piece)) return;
    interned_string& string = strings[piece_index(piece.begin)];
    const auto* own = copy_bits<const u8*>(string.own);
    const auto* other = copy_bits<const u8*>(atomic_load(&string.equal));
    if (other == own) return;
    if (!byte_range{own, own + piece.size}.equals(other, piece.first, piece.last))
      atomic_store(&string.equal, string.own);
  }
};

/// Calls `visit(column, interned)` for each column of the batch that may have long strings.
/// `interned` is the pointer through which the batch will read the result.
template <null_rows Nulls, std::size_t... I, class... Readers, class Visit>
void for_each_long_column(row_keys_of<Nulls, std::index_sequence<I...>, Readers...>& batch,
                          const Visit& visit) {
  const auto visit_if_long = [&]([[maybe_unused]] auto&& reader) {
    if constexpr (is_string_reader<remove_cvref_t<decltype(reader)>>) {
      if (!reader.has_long_strings) return;
      const byte_range text{reader.bytes, reader.bytes + reader.byte_count};
      visit(interned_column{reader.offsets, sizeof *reader.offsets, batch.size(), text},
            reader.interned);
    }
  };
  (visit_if_long(field_at<I>(batch.columns)), ...);
}

/// The memory through which batches read their interned strings. Keep it while they are in use.
template <class Space>
using interned_strings = buffer<interned_string, Space>;

/// The steps of interning, which do nothing at all if there are no long strings.
template <class Space>
class string_interner {
 public:
  /// Queues the digests, and makes the batches read them. `are_checked` is false if the call has
  /// not waited to see that the offsets are valid.
  template <class... Batches>
  string_interner(const call<Space>& call, const resource_ptr<Space>& resource, bool are_checked,
                  Batches&... batches)
      : call_(call), resource_(resource) {
    // After its pieces, a column has a spare element for its flag.
    std::size_t length = 0;
    const auto measure = [&](const interned_column& column, interned_string*) {
      length += column.pieces() + 1;
    };
    (for_each_long_column(batches, measure), ...);
    if (length == 0) return;
    strings_ = zeroed<interned_string>(length);
    interned_string* next = strings_.data();
    const auto add = [&](interned_column column, interned_string*& interned) {
      column.strings = interned = copy_bits<interned_string*>(copy_bits<std::uintptr_t>(next) -
                                                              column.first_piece * sizeof *next);
      column.is_malformed = &next[column.pieces()].digest;
      next += column.pieces() + 1;
      if (!are_checked) for_each_index(call, column.rows, note_bad_offsets{column});
      for_each_index(call, column.pieces(), digest_piece{column});
      columns_.push_back(column);
    };
    (for_each_long_column(batches, add), ...);
  }

  [[nodiscard]] bool empty() const { return columns_.empty(); }

  /// Points the strings that seem equal at one of them.
  void point_at_duplicates() {
    if (empty()) return;
    auto slots = zeroed<u64>(2 * strings_.size());
    for_each_index(call_, strings_.size(),
                   point_at_duplicate{strings_.data(), slots.data(), slots.size()});
  }

  /// The last step.
  [[nodiscard]] interned_strings<Space> verify() {
    for (const interned_column& column : columns_)
      for_each_index(call_, column.pieces(), verify_piece{column});
    return std::move(strings_);
  }

 private:
  template <class T>
  [[nodiscard]] buffer<T, Space> zeroed(std::size_t count) const {
    auto elements = allocate<T>(call_, count, resource_);
    zero_bytes(call_, elements.data(), count * sizeof(T));
    return elements;
  }

  const call<Space>& call_;
  resource_ptr<Space> resource_;
  interned_strings<Space> strings_;
  std::vector<interned_column> columns_;
};

/// Spares the other key types the kernels above.
template <class Batch, class = void>
inline constexpr bool may_have_strings = true;

template <class Batch>
inline constexpr bool may_have_strings<Batch, std::void_t<typename Batch::key_type>> =
    key_parts<typename Batch::key_type>::has_strings;

/// Interns the long strings of checked batches, whose rows will be compared with each other.
template <class Space, class... Batches>
[[nodiscard]] interned_strings<Space> intern_strings(
    [[maybe_unused]] const call<Space>& call, [[maybe_unused]] const resource_ptr<Space>& resource,
    [[maybe_unused]] Batches&... batches) {
  if constexpr ((may_have_strings<Batches> || ...)) {
    string_interner<Space> interner(call, resource, true, batches...);
    interner.point_at_duplicates();
    return interner.verify();
  } else {
    return {};
  }
}

}  // namespace cubby::detail::relational
