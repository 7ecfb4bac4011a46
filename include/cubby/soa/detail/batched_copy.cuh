// Copies the live part of a container. That is one kernel, which reads the counts and writes
// straight into the destination. Either end may be pinned host memory.
#pragma once

#include <algorithm>

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/soa/detail/storage.cuh>
#include <cubby/soa/detail/tuning.cuh>

namespace cubby::detail::columnar {

/// One array to copy. `*counter - first` of its elements are live, up to `capacity`; with a null
/// `counter`, all are.
struct copy_range {
  const std::byte* from;
  std::byte* to;
  std::size_t element_bytes;
  std::size_t capacity;
  const u64* counter;
  std::size_t first;
  u64* live_count_to;  // Receives the number of live elements, unless null.

  [[nodiscard]] CUBBY_HD u64 clamped_count(u64 count) const {
    return min(count - min(count, first), capacity);
  }
};

/// Moves the source's pending overflow error (its count of unreported dropped rows) to the copy,
/// which will report it instead. `is_new` means that the copy's counters are uninitialised. A plain
/// array has no counters.
struct dropped_rows_transfer {
  row_counters* from;
  row_counters* to;
  bool is_new;
};

template <std::size_t Count, std::size_t Containers = 1>
struct copy_batch {
  copy_range ranges[Count];
  dropped_rows_transfer drops[Containers];
};

/// The ranges that copy one container. The first has no data, and only writes the row count.
template <class... Fields>
auto batch_of(const soa_storage<layout<Fields...>>& from, const soa_storage<layout<Fields...>>& to,
              bool is_new) {
  copy_batch<1 + sizeof...(Fields) + layout<Fields...>::jagged_columns> batch{};
  batch.drops[0] = {from.counters, to.counters, is_new};
  copy_range* next = batch.ranges;
  const auto add = [&](const auto* source, auto* target, std::size_t capacity,
                       const u64* counter = nullptr, std::size_t first = 0,
                       u64* live_count_to = nullptr) {
    *next++ = {reinterpret_cast<const std::byte*>(source),
               reinterpret_cast<std::byte*>(target),
               sizeof *source,
               capacity,
               counter,
               first,
               live_count_to};
  };
  const u64* rows = &from.counters->appended;
  *next++ = {nullptr, nullptr, 0, from.max_rows, rows, from.first, &to.counters->appended};
  from.for_each_field([&](auto field, const auto& source) {
    using Field = decltype(field);
    const auto& target = to.template get<Field>();
    if constexpr (is_jagged<Field>) {
      add(source.extents, target.extents, from.max_rows, rows, from.first);
      add(source.data, target.data, source.capacity, source.used, 0, target.used);
    } else if constexpr (is_scalar_field<Field>) {
      add(source.data, target.data, 1);
    } else {
      add(source.data, target.data, from.max_rows, rows, from.first);
    }
  });
  return batch;
}

/// The range that copies all of a plain array.
template <class Element, class T, class From, class To>
copy_batch<1> batch_of(span<Element, From> from, span<T, To> to, bool /*is_new*/) {
  static_assert(std::is_same_v<std::remove_const_t<Element>, T>,
                "cubby: the destination is const, or its element type differs from the source's");
  return {{{reinterpret_cast<const std::byte*>(from.data()),
            reinterpret_cast<std::byte*>(to.data()), sizeof(T), from.size(), nullptr, 0, nullptr}},
          {}};
}

template <std::size_t... Counts>
auto concatenate(const copy_batch<Counts>&... batches) {
  copy_batch<(Counts + ...), sizeof...(Counts)> all{{}, {batches.drops[0]...}};
  copy_range* next = all.ranges;
  ((next = std::copy_n(batches.ranges, Counts, next)), ...);
  return all;
}

/// The fallback for any memory: reads each count on the host, and then copies that array. Waits.
template <class From, class Space, std::size_t Count, std::size_t Containers>
void copy_with_host_counts(const call<Space>& call, const copy_batch<Count, Containers>& batch) {
  row_counters copied[Containers]{};
  for (std::size_t i = 0; i < Containers; ++i) {
    const auto [from, to, is_new] = batch.drops[i];
    if (from == nullptr) continue;
    row_counters source = is_device<From> ? call.read(from) : *from;
    if (source.unreported.count() != 0)
      source.unreported = take_deferred_error(call, &from->unreported);
    if (!is_new) copied[i] = *to;  // Only a host container can be filled again.
    copied[i].inherit(source, 0, is_new);
    call.copy_bytes(to, &copied[i], offsetof(row_counters, appended));
  }
  u64 live[Count];
  for (std::size_t i = 0; i < Count; ++i) {
    const copy_range& range = batch.ranges[i];
    live[i] =
        range.counter == nullptr
            ? range.capacity
            : range.clamped_count(is_device<From> ? call.read(range.counter) : *range.counter);
    call.copy_bytes(range.to, range.from, live[i] * range.element_bytes);
    if (range.live_count_to != nullptr) call.copy_bytes(range.live_count_to, &live[i], sizeof(u64));
  }
  call.wait();
}

#ifdef __CUDACC__

__device__ inline void copy_chunk(std::byte* to, const std::byte* from, std::size_t bytes_left) {
  if (bytes_left < 16 || reinterpret_cast<std::uintptr_t>(to) % 16 != 0) {
    for (std::size_t i = 0; i < min(bytes_left, 16); ++i) to[i] = from[i];
  } else if (reinterpret_cast<std::uintptr_t>(from) % 16 == 0) {
    *reinterpret_cast<uint4*>(to) = *reinterpret_cast<const uint4*>(from);
  } else {
    uint4 chunk;  // A row range can start anywhere, but the writes over PCIe stay 16 bytes wide.
    memcpy(&chunk, from, sizeof chunk);
    *reinterpret_cast<uint4*>(to) = chunk;
  }
}

__device__ inline void transfer_dropped_rows(const dropped_rows_transfer& drops) {
  if (drops.from == nullptr) return;
  row_counters source = *drops.from;
  if (source.unreported.count() != 0) {
    unreported_rows& pending = drops.from->unreported;
    source.unreported = {atomic_take(&pending.ever), atomic_take(&pending.since_clear)};
  }
  drops.to->inherit(source, 0, drops.is_new);
}

template <std::size_t Count, std::size_t Containers>
__global__ void __launch_bounds__(default_block)
    batched_copy_kernel(const __grid_constant__ copy_batch<Count, Containers> batch) {
  __shared__ u64 bytes[Count];
  // The grid's last threads move the dropped-row counts, while its first ones read the live counts.
  for (u64 i = grid_size() - 1 - grid_thread_rank(); i < Containers; i += grid_size())
    transfer_dropped_rows(batch.drops[i]);
  for (u32 i = threadIdx.x; i < Count; i += default_block) {
    const copy_range& range = batch.ranges[i];
    const u64 live =
        range.counter == nullptr ? range.capacity : range.clamped_count(*range.counter);
    bytes[i] = live * range.element_bytes;
    if (blockIdx.x == 0 && range.live_count_to != nullptr) *range.live_count_to = live;
  }
  __syncthreads();

  // Each array starts at the warp after the previous one's last, so short ones copy in parallel.
  u64 chunk = grid_thread_rank();
  for (u32 i = 0; i < Count; ++i) {
    const copy_range& range = batch.ranges[i];
    const u64 chunks = round_up(ceil_div(bytes[i], 16), warp_size);
    for (; chunk < chunks; chunk += grid_size()) {
      if (chunk * 16 < bytes[i])
        copy_chunk(range.to + chunk * 16, range.from + chunk * 16, bytes[i] - chunk * 16);
    }
    chunk -= chunks;
  }
}

template <std::size_t Count, std::size_t Containers>
void batched_copy(const call<device_space>& call, const copy_batch<Count, Containers>& batch,
                  bool crosses_link) {
  std::size_t max_chunks = 0;
  for (const copy_range& range : batch.ranges)
    max_chunks += range.capacity * range.element_bytes / 16 + warp_size;
  const std::size_t limit = batched_copy_blocks(call.context(), crosses_link);
  launch(call, batched_copy_kernel<Count, Containers>, {min(blocks_for(max_chunks), limit)}, batch);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(batched_copy)
#endif

}  // namespace cubby::detail::columnar
