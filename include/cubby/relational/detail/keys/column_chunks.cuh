// Brings columns that are in host memory to the device: whole, or a chunk of rows at a time.
//
// In the host space every column counts as one of those, so that tests need no GPU.
#pragma once

#include <algorithm>

#include <cubby/core/detail/memory/background_copy.cuh>
#include <cubby/relational/detail/keys/column_ref.cuh>

namespace cubby::detail::relational {

template <class Space>
bool is_on_host([[maybe_unused]] const call<Space>& call, const void* array) {
  if constexpr (is_device<Space>) {
    if (array != nullptr) return call.kind_of(array) <= memory_kind::pinned;
  }
  return array != nullptr;
}

/// `checked_column` for one that may be in host memory, which the CPU then checks.
template <class Space>
general_column checked_anywhere(const column_checker<Space>& check, const std::string& what,
                                any_column given) {
  if (is_on_host(check.call, format_of(given.type).is_string() ? given.offsets : given.data)) {
    if (format_of(given.type).is_string()) check.call.wait();  // The stream may be writing offsets.
    const call<host_space> on_cpu(check.call.name(), any_device, check.call.stream());
    return checked_column<host_space>({on_cpu, check.rows, nullptr, nullptr}, what, given);
  }
  if (!is_on_host(check.call, given.validity)) return checked_column(check, what, given);
  const general_column masked = trusted_column(given);
  given.validity = nullptr;
  general_column column = checked_column(check, what, given);
  column.mask = masked.mask;
  return column;
}

/// Some rows of every column, where kernels can read them.
template <class Space>
struct column_chunk {
  std::size_t first;
  std::size_t rows;
  column_list columns;
  buffer<std::byte, Space> memory;
};

template <class Space>
class column_chunks {
 public:
  /// A column with no data is passed on as it is.
  column_chunks(const call<Space>& call, column_list columns, std::size_t rows,
                const resource_ptr<Space>& resource)
      : call_(call), columns_(std::move(columns)), rows_(rows), resource_(resource) {
    for (const general_column& column : columns_) {
      const bool has_data = rows != 0 && is_on_host(call, column.data);
      on_host_.push_back(
          {has_data, rows != 0 && is_on_host(call, column.mask),
           has_data && column.format.is_string() && is_on_host(call, column.text.first)});
    }
  }

  [[nodiscard]] std::size_t host_bytes() const { return host_bytes(0, rows_); }

  [[nodiscard]] column_chunk<Space> whole() const {
    std::vector<byte_copy> copies;
    column_chunk<Space> all = prepare(0, rows_, copies);
    upload(copies, [] {});
    return all;
  }

  /// Calls `visit(chunk)` for each, in order, while the next is copied. `bytes()` is asked for each
  /// one's size.
  template <class Bytes, class Visit>
  void for_each(const Bytes& bytes, const Visit& visit) const {
    column_chunk<Space> ready{};
    while (ready.first + ready.rows < rows_) {
      const std::size_t first = ready.first + ready.rows;
      const std::size_t rows = rows_within(first, bytes());
      std::vector<byte_copy> copies;
      column_chunk<Space> next = prepare(first, rows, copies);
      upload(copies, [&] {
        if (ready.rows != 0) visit(ready);
      });
      ready = std::move(next);
    }
    if (ready.rows != 0) visit(ready);
  }

 private:
  struct placement {
    bool data, mask, text;
  };

  /// Calls `visit(address, begin, end)` with the bytes that some rows need of each host array.
  template <class Columns, class Visit>
  void for_each_array(Columns& columns, std::size_t first, std::size_t rows,
                      const Visit& visit) const {
    for (std::size_t k = 0; k < columns.size(); ++k) {
      const general_column& given = columns_[k];
      const std::size_t width = given.format.bytes;
      const std::size_t words = rows + (given.format.is_string() ? 1 : 0);
      if (on_host_[k].data) visit(columns[k].data, first * width, (first + words) * width);
      if (on_host_[k].mask)
        visit(columns[k].mask, first / 8, ceil_div(given.first_bit + first + rows, 8));
      // Text keeps its alignment, since it is read in whole words.
      if (on_host_[k].text)
        visit(columns[k].text.first, given.offset(first) / 16 * 16, given.offset(first + rows));
    }
  }

  [[nodiscard]] std::size_t host_bytes(std::size_t first, std::size_t rows) const {
    arena_layout arena;
    distinct_arrays(first, rows, arena);
    return arena.bytes();
  }

  /// Masks are cut between bytes, so a chunk has a multiple of 8 rows, and at least that many.
  [[nodiscard]] std::size_t rows_within(std::size_t first, std::size_t bytes) const {
    std::size_t rows = rows_ - first;
    while (rows > 8 && host_bytes(first, rows) > bytes)
      rows = max(rows / ceil_div(host_bytes(first, rows), bytes) / 8 * 8, 8);
    return rows;
  }

  struct host_array {
    const std::byte* from;
    std::size_t bytes;
    std::size_t offset;
  };

  static auto find(const std::vector<host_array>& arrays, const void* address, std::size_t begin,
                   std::size_t end) {
    return std::find_if(arrays.begin(), arrays.end(), [&](const host_array& each) {
      return each.from == static_cast<const std::byte*>(address) + begin &&
             each.bytes == end - begin;
    });
  }

  /// An array that several columns share is copied once.
  std::vector<host_array> distinct_arrays(std::size_t first, std::size_t rows,
                                          arena_layout& arena) const {
    std::vector<host_array> arrays;
    for_each_array(columns_, first, rows,
                   [&](const void* address, std::size_t begin, std::size_t end) {
                     if (find(arrays, address, begin, end) != arrays.end()) return;
                     arrays.push_back({static_cast<const std::byte*>(address) + begin, end - begin,
                                       arena.add<std::byte>(end - begin + 1)});
                   });
    return arrays;
  }

  column_chunk<Space> prepare(std::size_t first, std::size_t rows,
                              std::vector<byte_copy>& copies) const {
    arena_layout arena;
    const std::vector<host_array> arrays = distinct_arrays(first, rows, arena);
    column_chunk<Space> chunk{first, rows, columns_,
                              allocate<std::byte>(call_, arena.bytes(), resource_)};
    for (const host_array& each : arrays)
      copies.push_back({chunk.memory.data() + each.offset, each.from, each.bytes});
    // Each address becomes that which its whole array would have, so that offsets stay right.
    for_each_array(
        chunk.columns, first, rows, [&](auto& address, std::size_t begin, std::size_t end) {
          const std::byte* copy = chunk.memory.data() + find(arrays, address, begin, end)->offset;
          address =
              copy_bits<remove_cvref_t<decltype(address)>>(copy_bits<std::uintptr_t>(copy) - begin);
        });
    for (std::size_t k = 0; k < columns_.size(); ++k) {
      general_column& column = chunk.columns[k];
      if (on_host_[k].text) {
        column.text.last = column.text.first + columns_[k].offset(first + rows);
        column.first_offset = columns_[k].offset(first);
      }
      if (column.data != nullptr) column.skip_rows(first);
    }
    return chunk;
  }

  template <class Work>
  void upload(const std::vector<byte_copy>& copies, const Work& meanwhile) const {
    if (copies.empty()) return meanwhile();
    if constexpr (is_device<Space>) {
      background_copy transfer(call_, copies);
      meanwhile();
      transfer.finish();
    } else {
      meanwhile();
      for (const byte_copy& each : copies) call_.copy_bytes(each.to, each.from, each.bytes);
    }
  }

  const call<Space>& call_;
  column_list columns_;
  std::size_t rows_;
  resource_ptr<Space> resource_;
  std::vector<placement> on_host_;
};

}  // namespace cubby::detail::relational
