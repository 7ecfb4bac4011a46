/// Structures of arrays as kernels see them. NVRTC can compile this header.
#pragma once

#include <cubby/soa/detail/append.cuh>

#ifndef __CUDACC_RTC__
#include <cubby/core/buffer.cuh>
#endif

namespace cubby {

/// What a view allows. Each level includes those before it.
enum class soa_access : std::uint8_t { read, write, append };

/// The elements of a mutable row's jagged column. A dropped row has none, and a write to any index
/// of it goes to a spare element.
template <class T, class Space>
class jagged_span : public span<T, Space> {
 public:
  CUBBY_HD jagged_span(T* data, std::size_t size, bool is_dropped)
      : span<T, Space>(data, size), is_dropped_(is_dropped) {}

  /// As for `span`.
  CUBBY_HD T& operator[](std::size_t index) const {
    return is_dropped_ ? *this->data() : span<T, Space>::operator[](index);
  }

 private:
  bool is_dropped_;
};

/// One row. It holds its own pointers, so it may outlive the view that it came from.
template <class Layout, class Space, soa_access Access>
class soa_row {
 public:
  CUBBY_HD soa_row(const detail::columnar::soa_storage<Layout>& storage, std::size_t index)
      : memory_(storage), index_(index) {}

  /// False for a row that `append` dropped. Writing to such a row changes no other.
  CUBBY_HD explicit operator bool() const { return index_ < memory_.max_rows; }

  /// The row's place in its view, or the capacity for a dropped row.
  [[nodiscard]] CUBBY_HD std::size_t index() const { return index_; }

  /// A reference to this row's value, or a span of its elements if the column is jagged.
  template <class Field>
  [[nodiscard]] CUBBY_HD decltype(auto) get() const {
    using T = detail::columnar::field_element<Field, Access == soa_access::read>;
    const auto& column = memory_.template get<Field>();
    if constexpr (detail::columnar::is_jagged<Field> && Access == soa_access::read) {
      const detail::columnar::extent own = column.extents[index_];
      return span<T, Space>(column.data + own.begin, own.size);
    } else if constexpr (detail::columnar::is_jagged<Field>) {
      const detail::columnar::extent spare{static_cast<detail::u32>(column.capacity), 0};
      const detail::columnar::extent own = *this ? column.extents[index_] : spare;
      return jagged_span<T, Space>(column.data + own.begin, own.size, !*this);
    } else {
      return static_cast<T&>(column.data[detail::columnar::is_scalar_field<Field> ? 0 : index_]);
    }
  }

 private:
  detail::columnar::soa_storage<Layout> memory_;
  std::size_t index_;
};

/// A structure of arrays that someone else owns. It goes to kernels by value.
///
/// The row count lives with the data. So on the host, a device view's `size()`, `get()` and rows
/// throw `invalid_argument`; the forms that take a stream, and `storage`, work anywhere.
template <class Layout, class Space, soa_access Access>
class basic_soa_view {
  using storage_type = detail::columnar::soa_storage<Layout>;
  static constexpr soa_access slice_access =
      Access == soa_access::read ? Access : soa_access::write;

  template <class Field>
  using span_of = span<detail::columnar::field_element<Field, Access == soa_access::read>, Space>;

 public:
  /// The template arguments, and what indexing and `append` return.
  using layout_type = Layout;
  using space_type = Space;
  using row_type = soa_row<Layout, Space, slice_access>;

  basic_soa_view() = default;
  CUBBY_HD explicit basic_soa_view(const storage_type& storage) : memory_(storage) {}

  /// A view converts to one that allows less.
  template <soa_access Other, class = std::enable_if_t<(Other > Access)>>
  CUBBY_HD basic_soa_view(const basic_soa_view<Layout, Space, Other>& other)
      : memory_(detail::access::memory(other)) {}

  /// The number of live rows. On the host it is a plain call, which throws for dropped rows.
  [[nodiscard]] CUBBY_HD std::size_t size() const {
#ifndef __CUDA_ARCH__
    if (has_unreported_rows()) return size(cudaStream_t{});
#endif
    return checked_storage().size();
  }

  /// The rows that there was no room for, since the container was last cleared. Once the host has
  /// read this, plain calls do not throw for them.
  [[nodiscard]] CUBBY_HD std::size_t dropped() const {
#ifndef __CUDA_ARCH__
    if (has_unreported_rows()) return dropped(cudaStream_t{});
#endif
    return memory_.counters == nullptr ? 0 : checked_storage().counters->dropped;
  }

  /// The most rows that there can be.
  [[nodiscard]] CUBBY_HD std::size_t capacity() const { return memory_.max_rows; }

  /// Returns a row, and checks `index` only if `CUBBY_RANGE_CHECKS` is defined.
  CUBBY_HD row_type operator[](std::size_t index) const {
    if constexpr (detail::range_checks) detail::check_index(index, size());
    return {checked_storage(), index};
  }

  /// Returns a row, and always checks `index`.
  ///
  /// @throws invalid_argument If it is not a live row's. A kernel traps instead.
  [[nodiscard]] CUBBY_HD row_type at(std::size_t index) const {
    detail::check_index(index, size());
    return {memory_, index};
  }

  /// A span of a column's live rows, or a reference to a container scalar. On the host, asking for
  /// a column is a plain call, as `size` is.
  template <class Field>
  [[nodiscard]] CUBBY_HD decltype(auto) get() const {
    static_assert(!detail::columnar::is_jagged<Field>,
                  "cubby: reach a jagged column through its rows");
    if constexpr (detail::columnar::is_scalar_field<Field>) {
      return storage<Field>()[0];
    } else {
      return span_of<Field>(storage<Field>().data(), size());
    }
  }

  /// All of a field's memory, live or not: `capacity()` values, a jagged column's pool of elements,
  /// or a scalar's one value. Never waits.
  template <class Field>
  [[nodiscard]] CUBBY_HD span_of<Field> storage() const {
    return {memory_.template get<Field>().data, memory_.capacity_of(Field{})};
  }

  /// A view of some of the fields.
  template <class... Fields>
  [[nodiscard]] CUBBY_HD basic_soa_view<layout<Fields...>, Space, slice_access> select() const {
    return basic_soa_view<layout<Fields...>, Space, slice_access>(
        memory_.template select<Fields...>());
  }

  /// A view of whichever of the `count` rows from `first` on are live.
  [[nodiscard]] CUBBY_HD basic_soa_view<Layout, Space, slice_access> rows(std::size_t first,
                                                                          std::size_t count) const {
    return basic_soa_view<Layout, Space, slice_access>(memory_.slice(first, count));
  }

  /// Adds an uninitialised row. Any threads may append at once, with one atomic a warp. Other
  /// threads must not read the new rows until the kernel has ended.
  ///
  /// @param lengths A `length<Field>(elements)` for each jagged column, in any order, or a plain
  ///     integer if there is only one.
  /// @return The row. Without room for all of it, it is dropped and counted, and tests false; the
  ///     next plain call then throws, as `soa` describes.
  template <class... Lengths>
  [[nodiscard]] CUBBY_HD row_type append(const Lengths&... lengths) const {
    static_assert(Access == soa_access::append, "cubby: only a whole, mutable view can append");
    return {memory_, detail::columnar::append_row(checked_storage(), lengths...)};
  }

  /// Sets the row count, from one thread, for rows that are written by index. Any beyond the
  /// capacity count as dropped.
  CUBBY_HD void resize(std::size_t rows) const {
    static_assert(Access == soa_access::append, "cubby: only a whole, mutable view can resize");
    static_assert(Layout::jagged_columns == 0, "cubby: rows with jagged columns must be appended");
    checked_storage().counters->appended = rows;
    memory_.counters->drop(rows - detail::min(rows, capacity()));
  }

  /// Itself, so that generic code can treat owners and views alike.
  [[nodiscard]] CUBBY_HD basic_soa_view view() const { return *this; }

#ifndef __CUDACC_RTC__
  /// The size of the memory that `wrap` needs.
  ///
  /// @throws capacity_error If a jagged column would have 2^32 elements or more.
  static std::size_t bytes_for(const soa_capacity<Layout>& capacity) {
    return storage_type::place(nullptr, capacity).bytes;
  }

  /// Makes a view of the caller's memory. Zeroed memory is an empty container.
  ///
  /// @throws invalid_argument If `memory` is shorter than `bytes_for(capacity)`, or is not aligned
  ///     to 128 bytes.
  static basic_soa_view wrap(span<std::byte, Space> memory, const soa_capacity<Layout>& capacity) {
    detail::check_arena(detail::named_call("cubby::soa_view::wrap", cudaStream_t{}), memory,
                        bytes_for(capacity));
    return basic_soa_view(storage_type::place(memory.data(), capacity).storage);
  }

  /// `size` from the host, after waiting for `stream`.
  [[nodiscard]] std::size_t size(cuda::stream_ref stream) const {
    if (memory_.counters == nullptr) return 0;
    const detail::call<Space> call("cubby::soa::size", detail::any_device, stream);
    return memory_.clamped_size(
        detail::columnar::checked_counters(call, memory_.counters).appended);
  }

  /// `dropped` from the host, after waiting for `stream`.
  [[nodiscard]] std::size_t dropped(cuda::stream_ref stream) const {
    if (memory_.counters == nullptr) return 0;
    const detail::call<Space> call("cubby::soa::dropped", detail::any_device, stream);
    return detail::columnar::take_dropped(call, memory_.counters);
  }

  /// A span of a column's live rows, for Thrust or CUB on the host, after waiting for `stream`.
  /// Thrust needs a device policy for a device span.
  template <class Field>
  [[nodiscard]] span_of<Field> get(cuda::stream_ref stream) const {
    static_assert(Field::kind == detail::columnar::field_kind::column,
                  "cubby: only a plain column has one span of rows");
    return {storage<Field>().data(), size(stream)};
  }
#endif

 private:
  friend struct detail::access;

  [[nodiscard]] CUBBY_HD const storage_type& checked_storage() const {
    detail::check_accessible<Space>();
    return memory_;
  }

#ifndef __CUDACC_RTC__
  [[nodiscard]] bool has_unreported_rows() const {
    return memory_.counters != nullptr && checked_storage().counters->unreported.count() != 0;
  }
#endif

  storage_type memory_{};
};

/// A whole container, which can be changed and appended to.
template <class Layout, class Space = device_space>
using soa_view = basic_soa_view<Layout, Space, soa_access::append>;

/// What `select` and `rows` give: values can be changed, but rows cannot be added.
template <class Layout, class Space = device_space>
using soa_slice = basic_soa_view<Layout, Space, soa_access::write>;

/// A view that only reads.
template <class Layout, class Space = device_space>
using const_soa_view = basic_soa_view<Layout, Space, soa_access::read>;

}  // namespace cubby
