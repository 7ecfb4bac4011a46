// A container's storage as raw pointers, and the layout of its fields in one allocation.
#pragma once

#include <cubby/core/span.cuh>
#include <cubby/soa/detail/row_counters.cuh>
#include <cubby/soa/layout.cuh>

#ifndef __CUDACC_RTC__
#include <cubby/core/detail/runtime/arena.cuh>
#endif

namespace cubby::detail::columnar {

/// The range of a jagged column's elements that belongs to one row.
struct alignas(8) extent {
  u32 begin;
  u32 size;
};

template <class Field, field_kind Kind = Field::kind>
struct field_storage {
  typename Field::value_type* data;
};

template <class Field>
struct field_storage<Field, field_kind::jagged> {
  typename Field::value_type* data;
  extent* extents;
  u64* used;  // Elements reserved so far, which can pass the capacity.
  std::size_t capacity;
};

template <class Layout>
struct soa_storage;

template <class... Fields>
struct soa_storage<layout<Fields...>> : field_storage<Fields>... {
  using layout_type = layout<Fields...>;

  row_counters* counters;
  std::size_t first;  // A slice's offset in its container.
  std::size_t max_rows;

  template <class Field>
  [[nodiscard]] CUBBY_HD const field_storage<Field>& get() const {
    static_assert(layout_type::template has<Field>, "cubby: this layout has no such field");
    return *this;
  }

  /// Calls `visit(Field{}, storage)` for each field.
  CUBBY_DETAIL_ALLOW_HOST_CALLEE
  template <class Visit>
  CUBBY_HD void for_each_field(Visit&& visit) const {
    (visit(Fields{}, get<Fields>()), ...);
  }

  [[nodiscard]] CUBBY_HD std::size_t clamped_size(u64 appended) const {
    return min(appended - min(appended, first), max_rows);
  }
  [[nodiscard]] CUBBY_HD std::size_t size() const {
    return max_rows == 0 ? 0 : clamped_size(counters->appended);
  }

  template <class Field>
  [[nodiscard]] CUBBY_HD std::size_t capacity_of(Field) const {
    if constexpr (is_jagged<Field>) {
      return get<Field>().capacity;
    } else {
      return is_scalar_field<Field> ? 1 : max_rows;
    }
  }

  template <class... Chosen>
  [[nodiscard]] CUBBY_HD soa_storage<layout<Chosen...>> select() const {
    return {get<Chosen>()..., counters, first, max_rows};
  }

  [[nodiscard]] CUBBY_HD soa_storage slice(std::size_t from, std::size_t count) const {
    from = min(from, max_rows);
    return {advanced(get<Fields>(), from)..., counters, first + from, min(count, max_rows - from)};
  }

#ifndef __CUDACC_RTC__
  [[nodiscard]] soa_capacity<layout_type> capacity() const {
    return access::make<soa_capacity<layout_type>>(std::in_place, max_rows,
                                                   [&](auto field) { return capacity_of(field); });
  }

  struct placement {
    soa_storage storage;
    std::size_t counter_bytes;  // The prefix that holds the counters.
    std::size_t zeroed_bytes;   // The prefix that holds the counters and the scalars.
    std::size_t bytes;
  };

  /// Lays the fields out from `base`, which may be null to measure them. Counters come first and
  /// scalars next, so that each group can be zeroed in one step. Each column ends with a spare
  /// element, which absorbs writes to dropped rows.
  static placement place(std::byte* base, const soa_capacity<layout_type>& capacity) {
    placement result{};
    soa_storage& storage = result.storage;
    arena_layout arena;
    const auto next = [&](auto*& array, std::size_t count, std::size_t spare = 0) {
      using T = std::remove_reference_t<decltype(*array)>;
      const std::size_t offset = arena.add<T>(max(count, count + spare));  // The sum may wrap.
      array = base == nullptr ? nullptr : at_offset<T>(base, offset);
    };
    const auto each = [&](auto&& visit) {
      (visit(Fields{}, static_cast<field_storage<Fields>&>(storage)), ...);
    };

    storage.max_rows = capacity.rows();
    next(storage.counters, 1);
    each([&](auto field, auto& column) {
      if constexpr (is_jagged<decltype(field)>) {
        column.capacity = checked_capacity(capacity.template elements<decltype(field)>());
        next(column.used, 1);
      }
    });
    result.counter_bytes = arena.bytes();
    each([&](auto field, auto& column) {
      if (is_scalar_field<decltype(field)>) next(column.data, 1);
    });
    result.zeroed_bytes = arena.bytes();
    each([&](auto field, auto& column) {
      if constexpr (is_jagged<decltype(field)>) next(column.extents, storage.max_rows);
      if (!is_scalar_field<decltype(field)>) next(column.data, storage.capacity_of(field), 1);
    });
    result.bytes = arena.bytes();
    return result;
  }

  static std::size_t checked_capacity(std::size_t elements) {
    if (elements <= max_value<u32>) return elements;
    throw capacity_error(message("cubby::soa: a jagged column cannot hold ", elements,
                                 " elements; the limit is ", max_value<u32>));
  }
#endif

 private:
  template <class Field>
  static CUBBY_HD field_storage<Field> advanced(field_storage<Field> column, std::size_t by) {
    if constexpr (is_jagged<Field>) {
      column.extents += by;
    } else if constexpr (!is_scalar_field<Field>) {
      column.data += by;
    }
    return column;
  }
};

}  // namespace cubby::detail::columnar
