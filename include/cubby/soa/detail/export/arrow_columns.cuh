// Describes a container's fields as Arrow arrays, and packs those whose layout Arrow lacks.
#pragma once

#include <string>
#include <vector>

#include <cubby/core/detail/parallel/prefix_sums.cuh>
#include <cubby/soa/detail/export/number_kinds.cuh>
#include <cubby/soa/detail/storage_of.cuh>

namespace cubby::detail::columnar {

/// One array with its type. There are no nulls, so the validity buffer is always a null pointer.
struct arrow_column {
  std::string format;
  std::string name;
  std::size_t length;
  std::vector<const void*> buffers;
  std::vector<arrow_column> children;
};

template <class T>
std::string arrow_format() {
  constexpr number_kind kind = kind_of_number<T>();
  constexpr std::size_t width = bit_width(sizeof(T)) - 1;
  if constexpr (kind == number_kind::signed_integer) return {"csil"[width]};
  if constexpr (kind == number_kind::unsigned_integer) return {"CSIL"[width]};
  if constexpr (kind == number_kind::ieee_float) return {"?efg"[width]};
  return "w:" + std::to_string(sizeof(T));
}

struct pack_bits {
  const bool* flags;
  std::size_t count;
  u8* bytes;

  CUBBY_HD void operator()(std::size_t byte) const {
    u32 bits = 0;
    for (std::size_t i = 8 * byte; i < min(8 * byte + 8, count); ++i) {
      bits |= static_cast<u32>(flags[i]) << i % 8;
    }
    bytes[byte] = static_cast<u8>(bits);
  }
};

template <class T>
struct repeat_value {
  const T* value;
  T* copies;

  CUBBY_HD void operator()(std::size_t i) const { copies[i] = *value; }
};

struct row_length {
  const extent* extents;

  CUBBY_HD void operator()(std::size_t row, u64* amount) const { *amount = extents[row].size; }
};

struct write_list_offsets {
  const extent* extents;
  prefix_sums<> totals;
  std::int64_t* offsets;
  u64* misplaced;

  CUBBY_HD void operator()(std::size_t row) const {
    offsets[row] = static_cast<std::int64_t>(totals.before(row));
    if (row == totals.count || extents[row].size == 0) return;
    if (extents[row].begin != totals.before(row)) increment(*misplaced);
  }
};

template <class T>
struct pack_elements {
  const T* from;
  const extent* extents;
  const std::int64_t* offsets;
  std::size_t rows;
  T* to;

  /// An element a thread, so that one long row costs no more than many short ones.
  CUBBY_HD void operator()(std::size_t i) const {
    const auto place = static_cast<std::int64_t>(i);
    const std::size_t row = partition_point(std::size_t{0}, rows,
                                            [&](std::size_t r) { return offsets[r + 1] <= place; });
    to[i] = from[extents[row].begin + (place - offsets[row])];
  }
};

/// Makes the columns of one export, and owns all that they point to.
template <class Space>
class arrow_columns {
 public:
  arrow_columns(const call<Space>& call, const buffer<std::byte, Space>& container,
                std::size_t rows)
      : call_(call), resource_(container.resource()), rows_(rows) {
    memory_.push_back(share(container));
  }

  template <class Field>
  arrow_column of(const field_storage<Field>& column, const std::string& name) {
    using T = typename Field::value_type;
    if constexpr (is_jagged<Field>) {
      return list(column, name);
    } else if constexpr (is_scalar_field<Field>) {
      T* copies = make<T>(rows_);
      for_each_index(call_, rows_, repeat_value<T>{column.data, copies});
      return values(copies, rows_, name);
    } else {
      return values(column.data, rows_, name);
    }
  }

  [[nodiscard]] std::vector<buffer<std::byte, Space>> release() { return std::move(memory_); }

 private:
  template <class T>
  T* make(std::size_t count) {
    auto made = allocate<T>(call_, count, resource_);
    memory_.push_back(share(made));
    return made.data();
  }

  template <class T>
  arrow_column values(const T* data, std::size_t length, const std::string& name) {
    if constexpr (std::is_same_v<T, bool>) {
      u8* bytes = make<u8>(ceil_div(length, 8));
      for_each_index(call_, ceil_div(length, 8), pack_bits{data, length, bytes});
      return {"b", name, length, {nullptr, bytes}, {}};
    } else {
      return {arrow_format<T>(), name, length, {nullptr, data}, {}};
    }
  }

  template <class T, std::size_t N>
  arrow_column values(const cuda::std::array<T, N>* data, std::size_t length,
                      const std::string& name) {
    arrow_column items = values(reinterpret_cast<const T*>(data), length * N, "item");
    return {"+w:" + std::to_string(N), name, length, {nullptr}, {std::move(items)}};
  }

  /// Arrow needs the elements packed in row order, which appending does not guarantee.
  template <class Field>
  arrow_column list(const field_storage<Field>& column, const std::string& name) {
    using T = typename Field::value_type;
    auto sums = allocate<u64>(call_, prefix_sums<>::length_for(rows_), resource_);
    auto misplaced = allocate_zeroed<u64>(call_, resource_);
    auto* offsets = make<std::int64_t>(rows_ + 1);
    const prefix_sums<> totals{sums.data(), rows_};
    compute_prefix_sums(call_, totals, row_length{column.extents}, resource_);
    for_each_index(call_, rows_ + 1,
                   write_list_offsets{column.extents, totals, offsets, misplaced.data()});

    const std::size_t elements = totals.total(call_);
    T* data = column.data;
    if (call_.read(misplaced.data()) != 0) {
      data = make<T>(elements);
      for_each_index(call_, elements,
                     pack_elements<T>{column.data, column.extents, offsets, rows_, data});
    }
    return {"+L", name, rows_, {nullptr, offsets}, {values(data, elements, "item")}};
  }

  const call<Space>& call_;
  resource_ptr<Space> resource_;
  std::size_t rows_;
  std::vector<buffer<std::byte, Space>> memory_;
};

}  // namespace cubby::detail::columnar
