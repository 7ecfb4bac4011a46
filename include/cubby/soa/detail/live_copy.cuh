// Copies the live part of a container. From the device that is one kernel, which reads the counts
// and writes straight into the destination, pinned host memory included.
#pragma once

#include <algorithm>

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/soa/detail/storage.cuh>
#include <cubby/soa/detail/tuning.cuh>

namespace cubby::detail {

/// An array of which `*counter - first` elements are live, up to `room`. Null means all of them.
struct segment {
  const std::byte* from;
  std::byte* to;  // Aligned to 16 bytes, unless the segment is shorter.
  std::size_t element_bytes;
  std::size_t room;
  const u64* counter;
  std::size_t first;
  u64* live_count_to;  // Optional.

  [[nodiscard]] CUBBY_HD u64 live_given(u64 count) const {
    return min(count - min(count, first), room);
  }
};

/// A copy takes over the duty to report its source's dropped rows.
struct drop_transfer {
  row_counters* from;
  row_counters* to;
  bool is_new;
};

template <std::size_t Count, std::size_t Containers = 1>
struct segment_list {
  segment segments[Count];
  drop_transfer drops[Containers];
};

template <class... Fields>
auto segments_of(const soa_storage<layout<Fields...>>& from,
                 const soa_storage<layout<Fields...>>& to, bool is_new) {
  segment_list<1 + sizeof...(Fields) + layout<Fields...>::jagged_columns> list{};
  list.drops[0] = {from.counters, to.counters, is_new};
  segment* next = list.segments;
  const auto add = [&](const auto* source, auto* target, std::size_t room,
                       const u64* counter = nullptr, std::size_t first = 0,
                       u64* live_count_to = nullptr) {
    *next++ = {reinterpret_cast<const std::byte*>(source),
               reinterpret_cast<std::byte*>(target),
               sizeof *source,
               room,
               counter,
               first,
               live_count_to};
  };
  const u64* rows = &from.counters->appended;
  *next++ = {nullptr, nullptr, 0, from.rows, rows, from.first, &to.counters->appended};
  from.for_each_field([&](auto field, const auto& source) {
    using Field = decltype(field);
    const auto& target = to.template of<Field>();
    if constexpr (is_jagged<Field>) {
      add(source.extents, target.extents, from.rows, rows, from.first);
      add(source.data, target.data, source.room, source.used, 0, target.used);
    } else if constexpr (is_scalar_field<Field>) {
      add(source.data, target.data, 1);
    } else {
      add(source.data, target.data, from.rows, rows, from.first);
    }
  });
  return list;
}

template <std::size_t... Counts>
auto joined(const segment_list<Counts>&... lists) {
  segment_list<(Counts + ...), sizeof...(Counts)> all{{}, {lists.drops[0]...}};
  segment* next = all.segments;
  ((next = std::copy_n(lists.segments, Counts, next)), ...);
  return all;
}

/// Learns each count on the host first, so it suits any memory. Waits.
template <class From, class Space, std::size_t Count, std::size_t Containers>
void copy_by_segment(const call<Space>& call, const segment_list<Count, Containers>& list) {
  row_counters copied[Containers]{};
  for (std::size_t i = 0; i < Containers; ++i) {
    const auto [from, to, is_new] = list.drops[i];
    row_counters source = is_device<From> ? call.read(from) : *from;
    if (source.unreported.count() != 0) source.unreported = take_record(call, &from->unreported);
    if (!is_new) copied[i] = *to;  // Only a host container can be filled again.
    copied[i].inherit(source, 0, is_new);
    call.copy_bytes(to, &copied[i], offsetof(row_counters, appended));
  }
  u64 live[Count];
  for (std::size_t i = 0; i < Count; ++i) {
    const segment& part = list.segments[i];
    live[i] = part.counter == nullptr
                  ? part.room
                  : part.live_given(is_device<From> ? call.read(part.counter) : *part.counter);
    call.copy_bytes(part.to, part.from, live[i] * part.element_bytes);
    if (part.live_count_to != nullptr) call.copy_bytes(part.live_count_to, &live[i], sizeof(u64));
  }
  call.wait();
}

#ifdef __CUDACC__

__device__ inline void copy_chunk(std::byte* to, const std::byte* from, std::size_t bytes_left) {
  if (bytes_left < 16) {
    for (std::size_t i = 0; i < bytes_left; ++i) to[i] = from[i];
  } else if (reinterpret_cast<std::uintptr_t>(from) % 16 == 0) {
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
  } else {
    uint4 chunk;  // A row range can start anywhere, but the link still gets whole writes.
    memcpy(&chunk, from, sizeof chunk);
    *reinterpret_cast<uint4*>(to) = chunk;
  }
}

__device__ inline void pass_on(const drop_transfer& drops) {
  row_counters source = *drops.from;
  if (source.unreported.count() != 0) {
    unreported_rows& theirs = drops.from->unreported;
    source.unreported = {atomic_take(&theirs.ever), atomic_take(&theirs.since_clear)};
  }
  drops.to->inherit(source, 0, drops.is_new);
}

template <std::size_t Count, std::size_t Containers>
__global__ void __launch_bounds__(default_block)
    copy_live_kernel(const __grid_constant__ segment_list<Count, Containers> list) {
  __shared__ u64 bytes[Count];
  // The last threads do this, because the first ones read the counts.
  for (u64 i = grid_size() - 1 - grid_thread_rank(); i < Containers; i += grid_size())
    pass_on(list.drops[i]);
  for (u32 i = threadIdx.x; i < Count; i += default_block) {
    const segment& part = list.segments[i];
    const u64 live = part.counter == nullptr ? part.room : part.live_given(*part.counter);
    bytes[i] = live * part.element_bytes;
    if (blockIdx.x == 0 && part.live_count_to != nullptr) *part.live_count_to = live;
  }
  __syncthreads();

  // Each segment starts at the warp after the previous one's last, so short ones go side by side.
  u64 chunk = grid_thread_rank();
  for (u32 i = 0; i < Count; ++i) {
    const segment& part = list.segments[i];
    const u64 chunks = round_up(ceil_div(bytes[i], 16), warp_size);
    for (; chunk < chunks; chunk += grid_size()) {
      if (chunk * 16 < bytes[i])
        copy_chunk(part.to + chunk * 16, part.from + chunk * 16, bytes[i] - chunk * 16);
    }
    chunk -= chunks;
  }
}

template <std::size_t Count, std::size_t Containers>
void copy_live(const call<device_space>& call, const segment_list<Count, Containers>& list,
               bool to_host) {
  std::size_t most_chunks = 0;
  for (const segment& part : list.segments)
    most_chunks += part.room * part.element_bytes / 16 + warp_size;
  const std::size_t limit = live_copy_blocks(call.context(), to_host);
  launch(call, copy_live_kernel<Count, Containers>, {min(blocks_for(most_chunks), limit)}, list);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(copy_live)
#endif

}  // namespace cubby::detail
