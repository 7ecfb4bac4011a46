// The bodies of `remap` and `remap_async`.
#pragma once

#include <cubby/core/detail/parallel/chunked_staging.cuh>
#include <cubby/hash/detail/remap/sources.cuh>
#include <cubby/hash/detail/remap/translate.cuh>

namespace cubby::detail::hashing {

/// Checks that an output is its input, element for element, or lies apart from it.
template <class Space, class Labels, class Out>
void check_label_arrays(const call<Space>& call, const Labels& labels, Out& out) {
  static_assert(!std::is_const_v<element_of<Out>>, "cubby: the output range is const");
  const std::size_t count = std::size(labels);
  const auto* from = address_of(labels);
  const auto* to = address_of(out);
  call.check_length("out", std::size(out), count);
  if (count != 0 && (from == nullptr || to == nullptr)) call.fail("labels or out is null");
  if (!is_device<Space> || is_device<space_of<Labels>>) checked_span(call, "labels", labels);
  if (!is_device<Space> || is_device<space_of<Out>>) checked_span(call, "out", out);
  const bool in_place = static_cast<const void*>(from) == to && sizeof *from == sizeof *to;
  if (!in_place && overlap(labels, out)) {
    call.fail("labels and out overlap without being the same array");
  }
}

template <class Map, class Label, class Out>
constexpr void check_remap_types() {
  using K = typename Map::key_type;
  static_assert(std::is_same_v<Label, K> || (std::is_integral_v<Label> && std::is_integral_v<K>),
                "cubby: labels must have the map's key type, or both must be integers");
  static_assert(always_fits<Out, typename Map::mapped_type>,
                "cubby: the output type must hold every value of the map's value type exactly");
}

/// Throws `missing_label` for the first missing label that `Policy` refuses.
template <class Policy, class Space, class Lookup, class Label, class Out>
void check_labels(const call<Space>& call, const Lookup& lookup, const Label* labels,
                  staged_arrays<Space, Label, Out>& arrays, const resource_ptr<Space>& resource) {
  using finder = find_refused<Out, Lookup, Policy, Label>;
  auto refused = allocate_zeroed<atomic_minimum>(call, resource);
  arrays.for_each_chunk(false, [&](const auto& chunk_call, const Label* in, Out*, std::size_t count,
                                   std::size_t offset) {
    for_each_index(chunk_call, ceil_div(count, finder::stride),
                   finder{lookup, in, count, offset, refused.data()});
  });
  const atomic_minimum first = call.read(refused.data());
  if (!first.has_value()) return;

  const u64 index = first.value();
  std::string name = "the label";
  if constexpr (std::is_arithmetic_v<Label> || std::is_enum_v<Label>) {
    name = message("label ", call.read(labels + index));
  }
  const char* also =
      std::is_same_v<Policy, keep_missing_t> ? ", and the output type cannot hold it" : "";
  throw missing_label(
      message(call.name(), ": ", name, " at index ", index, " is not in the map", also), index);
}

template <class Space, class Lookup, class Label, class Out, class Rule>
void translate_staged(staged_arrays<Space, Label, Out>& arrays, const Lookup& lookup,
                      const Rule& rule) {
  arrays.for_each_chunk(
      true, [&](const auto& chunk_call, const Label* in, Out* out, std::size_t count, std::size_t) {
        translate(chunk_call, translator<Out, Lookup, Rule>{lookup, rule}, in, out, count);
      });
}

template <class Map, class Labels, class Out, class Policy>
void run_remap(const Map& map, const Labels& labels, Out& out, const Policy& policy,
               cuda::stream_ref stream) {
  using Space = typename Map::space_type;
  using Label = value_of<const Labels>;
  using Result = value_of<Out>;
  check_remap_types<Map, Label, Result>();
  const call<Space> call("cubby::remap", device_of(map), stream);
  check_label_arrays(call, labels, out);
  const auto rule = write_rule<Result>(policy);
  check_source(call, access::memory(map));

  staged_arrays<Space, Label, Result> arrays(call, address_of(labels), address_of(out),
                                             std::size(labels), resource_of<Space>(map));
  with_lookup(call, access::memory(map), std::size(labels), resource_of<Space>(map),
              [&](const auto& lookup) {
                if constexpr (can_refuse<Policy, Result, Label>) {
                  check_labels<Policy>(call, lookup, address_of(labels), arrays,
                                       resource_of<Space>(map));
                }
                translate_staged(arrays, lookup, rule);
              });
}

template <class Map, class Labels, class Out, class Policy>
void queue_remap(Map&& map, Labels&& labels, Out&& out, const Policy& policy,
                 cuda::stream_ref stream) {
  using Result = value_of<Out>;
  using Space = typename remove_cvref_t<Map>::space_type;
  check_remap_types<remove_cvref_t<Map>, value_of<Labels>, Result>();
  refuse_dangling<Labels>();
  static_assert(!can_refuse<Policy, Result, value_of<Labels>>,
                "cubby: this policy can fail, which only the plain remap can report");
  const call<Space> call("cubby::remap_async", device_of(map), stream, capture::allowed);
  check_label_arrays(call, labels, out);
  const value_of<Labels>* from = checked_span(call, "labels", labels).data();
  Result* to = checked_span(call, "out", out).data();
  auto rule = write_rule<Result>(policy);
  with_lookup(call, access::memory(map), 0, resource_of<Space>(map), [&](auto lookup) {
    translate(call, translator<Result, decltype(lookup), decltype(rule)>{lookup, rule}, from, to,
              std::size(labels));
  });
  keep_temporaries<Space, Map, Labels, Out>(device_of(map), stream, map, labels, out);
}

}  // namespace cubby::detail::hashing
