// What `remap` can read: a map, a view or a `remap_table`. Each function takes the private state of
// any of them.
#pragma once

#include <cubby/core/copy.cuh>
#include <cubby/hash/detail/container/container_impl.cuh>
#include <cubby/hash/detail/remap/dense_table.cuh>

namespace cubby::detail::hashing {

template <class... Types>
const auto& table_of(const named_call& call, const container_impl<Types...>& map) {
  if (map.bytes().empty()) call.fail("the table was moved from");
  return map.get();
}

template <class View>
const auto& table_of(const named_call&, const View& view) {
  return view.table;
}

/// Throws if insertions have left out keys that the host has not been told of.
template <class Space, class... Types>
void check_source(const call<Space>& call, const container_impl<Types...>& map) {
  if (!map.bytes().empty()) map.check_overflow(call);
}

template <class Space, class View>
void check_source(const call<Space>& call, const View& view) {
  check_table_overflow(call, view.table);
}

/// The state of a `remap_table`: a dense table, or else a copy of the map.
template <class Map>
struct map_snapshot {
  using Space = typename Map::space_type;
  using table_type = remove_cvref_t<decltype(access::memory(std::declval<const Map&>()).get())>;

  map_snapshot(const Map& map, cuda::stream_ref stream) {
    const call<Space> call("cubby::remap_table", map.device(), stream);
    check_source(call, access::memory(map));
    if constexpr (can_be_dense<table_type>) {
      if (auto made = try_dense(call, table_of(call, access::memory(map)), map.resource()))
        dense = std::move(*made);
    }
    if (!is_dense()) hashed = std::make_unique<Map>(copy_to<Space>(map, stream));
    call.wait();
  }

  [[nodiscard]] bool is_dense() const { return !dense.bytes.empty(); }

  [[nodiscard]] const buffer<std::byte, Space>& bytes() const {
    return hashed ? access::memory(*hashed).bytes() : dense.bytes;
  }

  void set_stream(cuda::stream_ref stream) noexcept {
    set_streams<Space>(stream, dense.bytes);
    if (hashed) hashed->set_stream(stream);
  }

  dense_table<typename Map::key_type, typename Map::mapped_type, Space> dense{};
  std::unique_ptr<Map> hashed;
};

/// A snapshot's map was checked when it was taken.
template <class Space, class Map>
void check_source(const call<Space>&, const map_snapshot<Map>&) {}

/// Calls `use` with the fastest lookup for `labels` labels; 0 asks for one that needs no waiting.
template <class Space, class Source, class Use>
void with_lookup(const call<Space>& call, const Source& source, [[maybe_unused]] std::size_t labels,
                 [[maybe_unused]] const resource_ptr<Space>& resource, const Use& use) {
  const auto& table = table_of(call, source);
  using table_type = typename Source::table_type;
  if constexpr (can_be_dense<table_type>) {
    if (labels >= min_labels_for_dense(table.slot_count(), is_device<Space>)) {
      if (const auto dense = try_dense(call, table, resource)) return use(dense->lookup);
    }
  }
  use(hashed_lookup<table_type>{table});
}

template <class Space, class Map, class Use>
void with_lookup(const call<Space>& call, const map_snapshot<Map>& snapshot, std::size_t,
                 const resource_ptr<Space>&, const Use& use) {
  using table_type = typename map_snapshot<Map>::table_type;
  if constexpr (can_be_dense<table_type>) {
    if (snapshot.is_dense()) return use(snapshot.dense.lookup);
  }
  if (!snapshot.hashed) call.fail("the table was moved from");
  use(hashed_lookup<table_type>{access::memory(*snapshot.hashed).get()});
}

}  // namespace cubby::detail::hashing
