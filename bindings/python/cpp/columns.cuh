// From the binding's columns to the library's, and back.
#pragma once

#include <algorithm>
#include <string_view>

#include "dispatch.cuh"
#include "relational.hpp"

namespace binding {

inline constexpr std::pair<std::string_view, cubby::data_type> element_types[] = {
    {"int32", cubby::data_type::int32},     {"int64", cubby::data_type::int64},
    {"float32", cubby::data_type::float32}, {"float64", cubby::data_type::float64},
    {"int8", cubby::data_type::int8},       {"int16", cubby::data_type::int16},
    {"uint8", cubby::data_type::uint8},     {"uint16", cubby::data_type::uint16},
    {"uint32", cubby::data_type::uint32},   {"uint64", cubby::data_type::uint64},
    {"float16", cubby::data_type::float16}, {"bfloat16", cubby::data_type::bfloat16},
    {"bool", cubby::data_type::boolean},    {"int64", cubby::data_type::time},
    {"uint8", cubby::data_type::string},    {"uint8", cubby::data_type::large_string}};

inline cubby::data_type type_of(const column& given) {
  if (given.is_time) return cubby::data_type::time;
  if (given.offsets) {
    return given.offsets->dtype == "int32" ? cubby::data_type::string
                                           : cubby::data_type::large_string;
  }
  for (const auto& [name, type] : element_types) {
    if (name == given.data.dtype) return type;
  }
  throw cubby::invalid_argument("cubby: " + given.name + " cannot be " + given.data.dtype);
}

inline cubby::any_column view_of(const column& given) {
  cubby::any_column view{type_of(given), given.data.data, given.data.size()};
  if (given.validity) view.validity = flat<const std::uint8_t>(*given.validity).data();
  view.first_bit = given.first_bit;
  view.nulls = given.nulls;
  view.name = given.name.c_str();
  if (given.offsets) {
    view.offsets = given.offsets->data;
    view.bytes = std::exchange(view.size, given.offsets->size() - 1);
  }
  return view;
}

inline std::vector<cubby::any_column> views_of(const columns& given) {
  std::vector<cubby::any_column> views(given.size());
  std::transform(given.begin(), given.end(), views.begin(), view_of);
  return views;
}

/// A column that owns the memory of `found`.
template <class Space>
column adopt(cubby::any_buffer<Space>&& found, const context& ctx) {
  const auto* entry = std::find_if(std::begin(element_types), std::end(element_types),
                                   [&](const auto& each) { return each.second == found.type; });
  column made{"a result", adopt(std::move(found.data), std::string(entry->first), ctx)};
  made.is_time = found.type == cubby::data_type::time;
  if (found.type == cubby::data_type::string || found.type == cubby::data_type::large_string) {
    made.offsets = adopt(std::move(found.offsets),
                         found.type == cubby::data_type::string ? "int32" : "int64", ctx);
  }
  if (!found.validity.empty()) made.validity = adopt(std::move(found.validity), "uint8", ctx);
  return made;
}

}  // namespace binding
