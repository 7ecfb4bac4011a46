// Copies rows to and from an array of structs.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/soa/detail/storage_of.cuh>

namespace cubby {
template <class... Members>
struct struct_map;
}  // namespace cubby

namespace cubby::detail::columnar {

template <class Struct, class Member>
using member_pointer = Member Struct::*;

template <class Field, class Struct, class Member>
struct struct_member {
  using field_type = Field;
  member_pointer<Struct, Member> pointer;
};

template <class To, class From>
CUBBY_HD void assign_member(To& to, const From& from) {
  if constexpr (std::is_same_v<To, From>) {
    to = from;
  } else {
    for (std::size_t i = 0; i < sizeof to / sizeof to[0]; ++i) to[i] = from[i];
  }
}

template <class Layout, class Struct, class... Members>
struct read_struct {
  soa_storage<Layout> target;
  struct_map<Members...> map;
  const Struct* structs;
  std::size_t count;

  CUBBY_HD void operator()(std::size_t i) const {
    if (i == count) {
      target.counters->inherit({}, 0, /*is_new=*/false);
      target.counters->appended = count;
    }
    target.for_each_field([&](auto field, [[maybe_unused]] const auto& column) {
      using Field = decltype(field);
      if constexpr (is_jagged<Field>) {
        if (i == count) *column.used = 0;
        if (i < count) column.extents[i] = {};
      } else if constexpr (!is_scalar_field<Field> &&
                           occurrences<Field, typename Members::field_type...> == 0) {
        if (i < count) column.data[i] = uninitialized<typename Field::value_type>{}.get();
      }
    });
    if (i == count) return;
    (assign_member(target.template get<typename Members::field_type>().data[i],
                   structs[i].*static_cast<const Members&>(map).pointer),
     ...);
  }
};

template <class Layout, class Struct, class... Members>
struct write_struct {
  soa_storage<Layout> source;
  struct_map<Members...> map;
  Struct* structs;

  CUBBY_HD void operator()(std::size_t i) const {
    if (i >= source.size()) return;
    (assign_member(structs[i].*static_cast<const Members&>(map).pointer,
                   source.template get<typename Members::field_type>().data[i]),
     ...);
  }
};

template <class Space, class Structs, class Destination, class... Members>
void queue_from_structs(const call<Space>& call, const Structs& structs,
                        const struct_map<Members...>& map, Destination& destination) {
  using Layout = typename Destination::layout_type;
  static_assert(std::is_same_v<decltype(destination.view()), soa_view<Layout, Space>>,
                "cubby: the destination must be mutable and whole");
  const auto target = storage_of(call, "the destination", destination);
  const auto from = checked_span(call, "structs", structs);
  if (from.size() > target.max_rows) {
    call.template fail<capacity_error>(from.size(), " structs do not fit a capacity of ",
                                       target.max_rows);
  }
  for_each_index(call, from.size() + 1,
                 read_struct<Layout, value_of<const Structs>, Members...>{target, map, from.data(),
                                                                          from.size()});
}

template <class Space, class Layout, class Structs, class... Members>
void queue_to_structs(const call<Space>& call, const soa_storage<Layout>& source,
                      std::size_t row_bound, const struct_map<Members...>& map, Structs& structs) {
  const auto to = checked_span(call, "structs", structs);
  if (to.size() < row_bound) {
    call.template fail<capacity_error>("there is room for ", to.size(), " structs, but ", row_bound,
                                       " are needed");
  }
  for_each_index(call, row_bound,
                 write_struct<Layout, value_of<Structs>, Members...>{source, map, to.data()});
}

}  // namespace cubby::detail::columnar
