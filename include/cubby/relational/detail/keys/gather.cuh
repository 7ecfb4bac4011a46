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

/// The row -1 is a null.
template <class Row>
struct chosen_rows {
  general_column from;
  const Row* rows;

  CUBBY_HD bool operator()(std::size_t i) const { return rows[i] >= 0 && from.is_valid(rows[i]); }
};

template <class Row>
struct gather_number : chosen_rows<Row> {
  u64 missing;
  void* out;

  CUBBY_HD void operator()(std::size_t i) const {
    u64 bits = 0;
    const bool is_valid = this->rows[i] >= 0 && this->from.load(this->rows[i], bits);
    store_bits(out, this->from.format.bytes, i, is_valid ? bits : missing);
  }
};

template <class Row>
struct measure_string {
  chosen_rows<Row> chosen;

  CUBBY_HD void operator()(std::size_t i, u64* amount) const {
    if (chosen(i))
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

/// The rows must be -1 or in range. A null gets the bits `missing`, or is an empty string, and if
/// `masked` it also gets a clear bit in a validity mask. Waits for the length of strings.
template <class Space, class Row>
any_buffer<Space> gather(const call<Space>& call, const general_column& from, const Row* rows,
                         std::size_t count, u64 missing, bool masked,
                         const resource_ptr<Space>& resource) {
  const chosen_rows<Row> chosen{from, rows};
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
