// Flags the first row of each run of equal keys, and compacts those rows into offsets.
#pragma once

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/soa/detail/row_operation.cuh>

namespace cubby::detail::columnar {

template <class Layout, class... Keys>
struct is_segment_head {
  static_assert(sizeof...(Keys) != 0 &&
                    ((sort_field<Keys>::type::kind == field_kind::column) && ...),
                "cubby: name the plain columns that make a segment's key");

  soa_storage<Layout> source;

  CUBBY_HD bool operator()(std::size_t i) const {
    return i < source.size() && (i == 0 || (differs<typename sort_field<Keys>::type>(i) || ...));
  }

  template <class Field>
  [[nodiscard]] CUBBY_HD bool differs(std::size_t i) const {
    const auto* keys = source.template get<Field>().data;
    return sort_key(keys[i]) != sort_key(keys[i - 1]);
  }
};

/// Thread i writes row i's offset if that row is a head, and pads offset i if that is spare.
template <class Layout, class Offset>
struct write_offsets {
  soa_storage<Layout> source;
  selection_view starts;
  Offset* offsets;
  std::size_t length;
  std::size_t* count;

  CUBBY_HD void operator()(std::size_t i) const {
    const std::size_t rows = source.size();
    const u64 segments = *starts.total();
    if (i == 0 && count != nullptr) *count = segments;
    if (i >= segments && i < length) offsets[i] = static_cast<Offset>(rows);
    if (i < rows && starts.has(i) && starts.place(i) < length) {
      offsets[starts.place(i)] = static_cast<Offset>(i);
    }
  }
};

template <class Source, class... Keys>
struct segment_finder : row_operation<Source> {
  using Layout = typename Source::layout_type;

  segment_finder(const char* name, const Source& from, cuda::stream_ref stream, capture rule)
      : row_operation<Source>(name, from, stream, rule),
        starts(this->call, this->candidates.max_rows,
               is_segment_head<Layout, Keys...>{this->candidates}, this->resource) {}

  template <class Offset>
  void write(Offset* offsets, std::size_t length, std::size_t* count) {
    for_each_index(
        this->call, max(length, this->candidates.max_rows),
        write_offsets<Layout, Offset>{this->candidates, starts.view(), offsets, length, count});
  }

  selection<typename Source::space_type> starts;
};

}  // namespace cubby::detail::columnar
