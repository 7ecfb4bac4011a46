// Gathers the rows of a column of any type.
#pragma once

#include <cubby/relational/detail/keys/column_ref.cuh>
#include <cubby/relational/detail/keys/string_pieces.cuh>

namespace cubby::detail::relational {

template <class IsValid>
struct write_mask_byte {
  IsValid is_valid;
  std::size_t count;
  u8* out;

  CUBBY_HD void operator()(std::size_t byte) const {
    u32 bits = 0;
    for (std::size_t i = 8 * byte; i < min(8 * byte + 8, count); ++i)
      bits |= u32{is_valid(i)} << i % 8;
    out[byte] = static_cast<u8>(bits);
  }
};

/// An Arrow validity mask, whose spare bits are clear.
template <class Space, class IsValid>
buffer<u8, Space> make_mask(const call<Space>& call, std::size_t count, const IsValid& is_valid,
                            const resource_ptr<Space>& resource) {
  auto mask = allocate<u8>(call, ceil_div(count, 8), resource);
  for_each_index(call, mask.size(), write_mask_byte<IsValid>{is_valid, count, mask.data()});
  return mask;
}

/// Queues no work. A column of strings gets its offsets alone.
template <class Space>
any_buffer<Space> allocate_column(const call<Space>& call, data_type type, std::size_t size,
                                  const resource_ptr<Space>& resource) {
  const number_format format = format_of(type);
  any_buffer<Space> out{type, size};
  (format.is_string() ? out.offsets : out.data) = allocate<std::byte>(
      call, checked_bytes(size + (format.is_string() ? 1 : 0), format.bytes), resource);
  return out;
}

/// Reads a word that other threads may be setting. On the device L1 serves it, so it may be stale.
template <class Word>
CUBBY_HD Word peek(const Word* word) {
#ifdef __CUDA_ARCH__
  return *word;
#else
  return atomic_load(word);
#endif
}

/// The same memory as elements of another type.
template <class To, class From, class Space>
buffer<To, Space> retyped(buffer<From, Space>&& from) {
  const span<To, Space> elements(reinterpret_cast<To*>(from.data()),
                                 from.size() * sizeof(From) / sizeof(To));
  return keep(std::move(from), elements);
}

/// Sets a word that many threads may set. Reading first spares most of them the write.
template <class Word>
CUBBY_HD void set_flag(Word* flag, non_deduced<Word> value) {
  if (peek(flag) == value) return;
#ifdef __CUDA_ARCH__
  *flag = value;
#else
  atomic_store(flag, value);
#endif
}

/// What a gather of a user's rows has met.
struct gather_report {
  atomic_minimum bad_position;
  u32 has_null;
};

/// Without a report, the rows are trusted.
struct row_check {
  u64 column_size;
  gather_report* report;

  /// Whether the row at `position` is one of the column's.
  [[nodiscard]] CUBBY_HD bool admits(std::size_t position, i64 row) const {
    if (report == nullptr || row == -1) return row >= 0;
    if (static_cast<u64>(row) < column_size) return true;
    report->bad_position.update(position);
    return false;
  }

  CUBBY_HD void note_null() const {
    if (report != nullptr) set_flag(&report->has_null, 1);
  }
};

/// The row -1 is a null.
template <class Row>
struct chosen_rows {
  general_column from;
  const Row* rows;
  row_check check;

  CUBBY_HD bool operator()(std::size_t i) const {
    return check.admits(i, rows[i]) && from.is_valid(rows[i]);
  }
};

template <class Row>
struct gather_number : chosen_rows<Row> {
  u64 missing;
  void* out;

  CUBBY_HD void operator()(std::size_t i) const {
    u64 bits = 0;
    const bool is_valid =
        this->check.admits(i, this->rows[i]) && this->from.load(this->rows[i], bits);
    if (!is_valid) this->check.note_null();
    store_bits(out, this->from.format.bytes, i, is_valid ? bits : missing);
  }
};

template <class Row>
struct measure_string {
  chosen_rows<Row> chosen;

  CUBBY_HD void operator()(std::size_t i, u64* amount) const {
    if (!chosen(i)) return chosen.check.note_null();
    *amount = chosen.from.offset(chosen.rows[i] + 1) - chosen.from.offset(chosen.rows[i]);
  }
};

struct write_offset {
  void* out;
  u32 bytes;

  CUBBY_HD void operator()(std::size_t i, u64 start) const { store_bits(out, bytes, i, start); }
};

template <class Row>
struct chosen_strings : chosen_rows<Row> {
  CUBBY_HD string_key operator[](std::size_t i) const { return this->from.string(this->rows[i]); }
};

/// Without a `check`, the rows must be -1 or in range. A null gets the bits `missing`, or is an
/// empty string, and if `masked` it also gets a clear bit in a validity mask. Waits for the length
/// of strings.
template <class Space, class Row>
any_buffer<Space> gather(const call<Space>& call, const general_column& from, const Row* rows,
                         std::size_t count, u64 missing, bool masked,
                         const resource_ptr<Space>& resource, const row_check& check = {}) {
  const chosen_rows<Row> chosen{from, rows, check};
  any_buffer<Space> out = allocate_column(call, from.format.type, count, resource);
  if (masked) out.validity = make_mask(call, count, chosen, resource);
  if (!from.format.is_string()) {
    for_each_index(call, count, gather_number<Row>{chosen, missing, out.data.data()});
    return out;
  }
  auto sums = allocate<u64>(call, prefix_sums<>::length_for(count), resource);
  const prefix_sums<> starts{sums.data(), count};
  compute_prefix_sums(call, starts, measure_string<Row>{chosen}, resource);
  const std::size_t bytes = starts.total(call);
  if (bytes >= from.format.top_bit()) {
    call.template fail<capacity_error>("the strings have ", bytes,
                                       " bytes, which need offsets of 64 bits");
  }
  out.data = allocate<std::byte>(call, bytes, resource);
  copy_strings(call, starts, bytes, chosen_strings<Row>{chosen},
               write_offset{out.offsets.data(), from.format.bytes}, out.data.data());
  return out;
}

}  // namespace cubby::detail::relational
