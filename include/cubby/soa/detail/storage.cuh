// Where a container's fields lie, as plain pointers.
#pragma once

#include <cubby/core/span.cuh>
#include <cubby/soa/detail/row_counters.cuh>
#include <cubby/soa/layout.cuh>

#ifndef __CUDACC_RTC__
#include <cubby/core/detail/runtime/arena.cuh>
#endif

namespace cubby::detail {

/// A row's share of a jagged column's elements.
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
  u64* used;
  std::size_t room;
};

template <class Layout>
struct soa_storage;

template <class... Fields>
struct soa_storage<layout<Fields...>> : field_storage<Fields>... {
  using layout_type = layout<Fields...>;

  row_counters* counters;
  std::size_t first;  // The container's row that is row 0 here.
  std::size_t rows;   // Room.

  template <class Field>
  [[nodiscard]] CUBBY_HD const field_storage<Field>& of() const {
    static_assert(layout_type::template has<Field>, "cubby: this layout has no such field");
    return *this;
  }

  /// Calls `visit(Field{}, storage)` for each field.
  CUBBY_DETAIL_ALLOW_HOST_CALLEE
  template <class Visit>
  CUBBY_HD void for_each_field(Visit&& visit) const {
    (visit(Fields{}, of<Fields>()), ...);
  }

  [[nodiscard]] CUBBY_HD std::size_t size_given(u64 appended) const {
    return min(appended - min(appended, first), rows);
  }
  [[nodiscard]] CUBBY_HD std::size_t size() const {
    return rows == 0 ? 0 : size_given(counters->appended);
  }

  template <class Field>
  [[nodiscard]] CUBBY_HD std::size_t room_of(Field) const {
    if constexpr (is_jagged<Field>) {
      return of<Field>().room;
    } else {
      return is_scalar_field<Field> ? 1 : rows;
    }
  }

  template <class... Chosen>
  [[nodiscard]] CUBBY_HD soa_storage<layout<Chosen...>> select() const {
    return {of<Chosen>()..., counters, first, rows};
  }

  [[nodiscard]] CUBBY_HD soa_storage slice(std::size_t from, std::size_t count) const {
    from = min(from, rows);
    return {shifted(of<Fields>(), from)..., counters, first + from, min(count, rows - from)};
  }

#ifndef __CUDACC_RTC__
  [[nodiscard]] soa_capacity<layout_type> capacity() const {
    return access::make<soa_capacity<layout_type>>(std::in_place, rows,
                                                   [&](auto field) { return room_of(field); });
  }

  /// Lays the fields out from `base`, which may be null to measure them. Counters come first and
  /// scalars next, so that each group can be zeroed in one step. Each column ends with a spare
  /// element, which takes what is written to dropped rows.
  struct placement {
    soa_storage storage;
    std::size_t counter_bytes;
    std::size_t zeroed_bytes;
    std::size_t bytes;
  };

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

    storage.rows = capacity.rows();
    next(storage.counters, 1);
    each([&](auto field, auto& part) {
      if constexpr (is_jagged<decltype(field)>) {
        part.room = checked_room(capacity.template elements<decltype(field)>());
        next(part.used, 1);
      }
    });
    result.counter_bytes = arena.bytes();
    each([&](auto field, auto& part) {
      if (is_scalar_field<decltype(field)>) next(part.data, 1);
    });
    result.zeroed_bytes = arena.bytes();
    each([&](auto field, auto& part) {
      if constexpr (is_jagged<decltype(field)>) next(part.extents, storage.rows);
      if (!is_scalar_field<decltype(field)>) next(part.data, storage.room_of(field), 1);
    });
    result.bytes = arena.bytes();
    return result;
  }

  static std::size_t checked_room(std::size_t elements) {
    if (elements <= max_value<u32>) return elements;
    throw capacity_error(message("cubby: a jagged column cannot hold ", elements,
                                 " elements; the limit is ", max_value<u32>));
  }
#endif

 private:
  template <class Field>
  static CUBBY_HD field_storage<Field> shifted(field_storage<Field> part, std::size_t by) {
    if constexpr (is_jagged<Field>) {
      part.extents += by;
    } else if constexpr (!is_scalar_field<Field>) {
      part.data += by;
    }
    return part;
  }
};

/// Claims one row and its jagged elements, or nothing that a reader can reach.
template <class... Fields>
class row_claim {
 public:
  /// Returns the spare row if there is no room. Elements are claimed first and the row last, so the
  /// live rows never have a gap.
  template <class... Lengths>
  static CUBBY_HD std::size_t take(const soa_storage<layout<Fields...>>& storage,
                                   const Lengths&... lengths) {
    row_claim claim;
    claim.fits_ =
        sizeof...(Lengths) == 0 || atomic_load(&storage.counters->appended) < storage.rows;
    std::size_t field = 0;
    (claim.reserve(storage.template of<Fields>(), field++,
                   length_for<layout<Fields...>, Fields>(lengths...)),
     ...);
    const u64 row = claim.fits_ ? fetch_increment(&storage.counters->appended) : storage.rows;
    claim.fits_ = row < storage.rows;
    field = 0;
    (claim.settle(storage.template of<Fields>(), field++, row), ...);
    if (claim.fits_) return row;
    storage.counters->drop_one();
    return storage.rows;
  }

 private:
  template <class Field>
  CUBBY_HD void reserve([[maybe_unused]] const field_storage<Field>& part,
                        [[maybe_unused]] std::size_t field, [[maybe_unused]] std::size_t count) {
    if constexpr (is_jagged<Field>) {
      fits_ = fits_ && count <= part.room;
      if (!fits_ || count == 0) return;
      const u64 begin = fetch_add_aggregated(part.used, static_cast<u32>(count));
      const u64 end = min(begin + count, part.room);
      fits_ = begin + count == end;
      if (begin < end) extents_[field] = {static_cast<u32>(begin), static_cast<u32>(end - begin)};
    }
  }

  template <class Field>
  CUBBY_HD void settle([[maybe_unused]] const field_storage<Field>& part,
                       [[maybe_unused]] std::size_t field, [[maybe_unused]] u64 row) const {
    if constexpr (is_jagged<Field>) {
      const extent mine = extents_[field];
      if (fits_) {
        part.extents[row] = mine;
      } else if (mine.size != 0) {
        // A dropped row's elements travel with the rest, so they must not hold old data.
        memset(static_cast<void*>(part.data + mine.begin), 0, mine.size * sizeof *part.data);
      }
    }
  }

  extent extents_[sizeof...(Fields) + 1]{};
  bool fits_ = true;
};

}  // namespace cubby::detail
