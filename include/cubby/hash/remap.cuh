/// Replaces each label of an array by its value in a map.
#pragma once

#include <cubby/core/detail/parallel/chunked_staging.cuh>
#include <cubby/hash/detail/remap/dense_table.cuh>
#include <cubby/hash/detail/remap/translate.cuh>
#include <cubby/hash/map.cuh>
#include <cubby/hash/missing.cuh>

namespace cubby {

/// A snapshot of a map, prepared once for many calls of `remap`: a plain array if the keys are
/// integers that lie close together, and otherwise a copy of the map.
template <class K, class V, class Space = device_space, class Hash = hash<K>,
          class Equal = equal_to<K>>
class remap_table {
  using map_type = hash_map<K, V, Space, Hash, Equal>;

 public:
  /// The map's types.
  using key_type = K;
  using mapped_type = V;
  using space_type = Space;

  /// Takes the snapshot, with memory from the map's resource, and waits until it is ready. Later
  /// changes to `map` do not show.
  explicit remap_table(const hash_map<K, V, Space, Hash, Equal>& map,
                       cuda::stream_ref stream = cudaStream_t{}) {
    const detail::call<Space> call("cubby::remap_table", map.device(), stream);
    detail::hashing::check_overflow(call, map);
    if constexpr (detail::hashing::can_be_dense<
                      detail::hashing::table_ref<K, V, Space, Hash, Equal>>) {
      if (auto dense = detail::hashing::try_dense(call, detail::hashing::table_of(call, map),
                                                  map.resource())) {
        memory_.dense = std::move(*dense);
      }
    }
    if (!is_dense()) memory_.hashed = std::make_unique<map_type>(copy_to<Space>(map, stream));
    call.wait();
  }

  /// Whether labels index an array rather than being hashed.
  [[nodiscard]] bool is_dense() const { return !memory_.dense.bytes.empty(); }

  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const {
    return memory_.hashed ? memory_.hashed->resource() : memory_.dense.bytes.resource();
  }
  [[nodiscard]] int device() const {
    return memory_.hashed ? memory_.hashed->device() : memory_.dense.bytes.device();
  }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    detail::set_streams<Space>(stream, memory_.dense.bytes);
    if (memory_.hashed) memory_.hashed->set_stream(stream);
  }

 private:
  friend struct detail::access;

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    visit(memory_.dense.bytes);
    if (memory_.hashed) detail::access::for_each_buffer(*memory_.hashed, visit);
  }

  struct state {
    detail::hashing::dense_table<K, V, Space> dense{};
    std::unique_ptr<map_type> hashed;
  } memory_;
};

namespace detail::hashing {

/// The map was checked when the snapshot was taken.
template <class K, class V, class Space, class Hash, class Equal>
void check_overflow(const call<Space>&, const remap_table<K, V, Space, Hash, Equal>&) {}

/// Calls `use` with the fastest lookup for `labels` labels; 0 asks for one that needs no waiting.
template <class Space, class Map, class Use>
void with_lookup(const call<Space>& call, const Map& map, [[maybe_unused]] std::size_t labels,
                 const Use& use) {
  const auto& table = table_of(call, map);
  using table_type = remove_cvref_t<decltype(table)>;
  if constexpr (can_be_dense<table_type>) {
    if (labels >= labels_worth_dense_table(table.slot_count(), is_device<Space>)) {
      if (const auto dense = try_dense(call, table, resource_of<Space>(map)))
        return use(dense->lookup);
    }
  }
  use(hashed_lookup<table_type>{table});
}

template <class K, class V, class Space, class Hash, class Equal, class Use>
void with_lookup(const call<Space>& call, const remap_table<K, V, Space, Hash, Equal>& prepared,
                 std::size_t, const Use& use) {
  using table_type = table_ref<K, V, Space, Hash, Equal>;
  const auto& [dense, hashed] = access::memory(prepared);
  if constexpr (can_be_dense<table_type>) {
    if (prepared.is_dense()) return use(dense.lookup);
  }
  if (!hashed) call.fail("the table was moved from");
  use(hashed_lookup<table_type>{table_of(call, *hashed)});
}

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

/// Throws `missing_label` for the first missing label that `Rule` does not accept.
template <class Rule, class Space, class Lookup, class Label, class Out>
void check_labels(const call<Space>& call, const Lookup& lookup, const Label* labels,
                  staged_arrays<Space, Label, Out>& arrays, const resource_ptr<Space>& resource) {
  using finder = find_refused<Out, Lookup, Rule, Label>;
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
  const char* also = std::is_same_v<Rule, keep_rule> ? ", and the output type cannot hold it" : "";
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

}  // namespace detail::hashing

/// Sets `out[i]` to the value of `labels[i]` in `map`. The errors below leave `out` unchanged.
///
/// With a device map, either array may be in host memory, pageable too and of any size, and is
/// streamed through the GPU.
///
/// @param map A `hash_map`, one of its views, or a `remap_table`.
/// @param labels A contiguous range of the map's key type, or of any integers if the keys are
///     integers.
/// @param out A contiguous range of the same length, whose type holds every value of the map's
///     value type exactly. It may be `labels`.
/// @param policy `keep_missing`, `fill_missing(value)` or `throw_on_missing`.
/// @throws missing_label For a missing label under `throw_on_missing`, or for one that the output
///     type cannot hold under `keep_missing`.
/// @throws invalid_argument If the arrays overlap without being the same, or if an integer output
///     cannot hold the fill value.
template <class Map, class Labels, class Out, class Policy>
void remap(const Map& map, const Labels& labels, Out&& out, const Policy& policy,
           cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using namespace detail::hashing;
  using Space = typename Map::space_type;
  using Label = value_of<const Labels>;
  using Result = value_of<Out>;
  check_remap_types<Map, Label, Result>();
  const call<Space> call("cubby::remap", device_of(map), stream);
  check_label_arrays(call, labels, out);
  const auto rule = write_rule<Result>(policy);
  check_overflow(call, map);

  staged_arrays<Space, Label, Result> arrays(call, address_of(labels), address_of(out),
                                             std::size(labels), resource_of<Space>(map));
  with_lookup(call, map, std::size(labels), [&](const auto& lookup) {
    if constexpr (!check_rule<Policy>::template accepts_all<Result, Label>) {
      check_labels<check_rule<Policy>>(call, lookup, address_of(labels), arrays,
                                       resource_of<Space>(map));
    }
    translate_staged(arrays, lookup, rule);
  });
}

/// Queues `remap` on device or pinned memory. Can be captured. The lookup is dense only if `map` is
/// a `remap_table` that is.
///
/// @param policy One that cannot fail: `fill_missing(value)`, or `keep_missing` if the output type
///     holds every label.
template <class Map, class Labels, class Out, class Policy>
void remap_async(Map&& map, Labels&& labels, Out&& out, const Policy& policy,
                 cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using namespace detail::hashing;
  using Result = value_of<Out>;
  using Space = typename remove_cvref_t<Map>::space_type;
  check_remap_types<remove_cvref_t<Map>, value_of<Labels>, Result>();
  refuse_dangling<Labels>();
  static_assert(check_rule<Policy>::template accepts_all<Result, value_of<Labels>>,
                "cubby: this policy can fail, which only the plain remap can report");
  const call<Space> call("cubby::remap_async", device_of(map), stream, capture::allowed);
  check_label_arrays(call, labels, out);
  const value_of<Labels>* from = checked_span(call, "labels", labels).data();
  Result* to = checked_span(call, "out", out).data();
  auto rule = write_rule<Result>(policy);
  with_lookup(call, map, 0, [&](auto lookup) {
    translate(call, translator<Result, decltype(lookup), decltype(rule)>{lookup, rule}, from, to,
              std::size(labels));
  });
  keep_temporaries<Space, Map, Labels, Out>(device_of(map), stream, map, labels, out);
}

}  // namespace cubby
