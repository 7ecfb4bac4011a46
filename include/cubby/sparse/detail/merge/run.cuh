// Runs a merge in either space, into given room or into arrays of the right size.
#pragma once

#include <cmath>
#include <optional>

#include <cubby/sparse/detail/arrays.cuh>
#include <cubby/sparse/detail/merge/kernel.cuh>
#include <cubby/sparse/detail/merge/tiling.cuh>

namespace cubby::detail {

/// The host counts each tile's entries while it cuts, and so knows the exact size before it writes.
template <class Pair>
void cut_tiles(const call<host_space>&, const Pair& pair, const merge_tiles& tiles, u32*,
               merge_status* status) {
  for_each_task(tiles.count, [&](std::size_t tile) {
    const i64 end = lesser(static_cast<i64>((tile + 1) * merge_stride), pair.length());
    merge_cursor<Pair> cursor(pair, static_cast<i64>(tile * merge_stride));
    u64 count = 0;
    while (cursor.place().position() < end) count += cursor.next().is_entry() ? 1 : 0;
    tiles.states[tile] = count;

    const merge_place<i64> next = merge_cursor<Pair>(pair, end).place();
    const merge_place<i64> mine = cursor.place();
    if (!cursor.canonical() || mine.a != next.a || mine.b != next.b || mine.row != next.row) {
      atomic_store(&status->not_canonical, 1);
    }
  });
  status->nnz = 0;
  for (std::size_t tile = 0; tile < tiles.count; ++tile) {
    status->nnz += std::exchange(tiles.states[tile], status->nnz);
  }
}

template <class Pair, class Values, class T, class Index, class Offset>
void merge_tiles_into(const call<host_space>&, const Pair& pair, const merge_tiles& tiles,
                      const Values& all_values, const merge_output<T, Index, Offset>& out,
                      const merge_status* status) {
  if (status->not_canonical != 0) return;
  const Values values = all_values.from(0, 0);
  out.offsets[0] = out.offset_for(0);
  for_each_task(tiles.count, [&](std::size_t tile) {
    const i64 end = lesser(static_cast<i64>((tile + 1) * merge_stride), pair.length());
    merge_cursor<Pair> cursor(pair, static_cast<i64>(tile * merge_stride));
    for (u64 entry = tiles.states[tile]; cursor.place().position() < end;) {
      const auto item = cursor.next();
      if (!item.is_entry()) {
        out.offsets[cursor.place().row] = out.offset_for(entry);
      } else if (entry++ < out.capacity) {
        out.columns[entry - 1] = static_cast<Index>(item.column + out.base);
        out.values[entry - 1] = Values::finish(values(item.from_a, item.a, item.from_b, item.b));
      }
    }
  });
}

#ifndef __CUDACC__
CUBBY_DETAIL_NEEDS_NVCC(cut_tiles)
CUBBY_DETAIL_NEEDS_NVCC(merge_tiles_into)
#endif

/// Merges into newly allocated arrays. The device makes one pass, so it must allocate before it
/// knows the size: it guesses from the cuts, and repeats the pass or trims the arrays if it guessed
/// badly.
template <class T, class Index, class Space, class Offset>
class allocating_merge {
  using arrays = csr_arrays<T, Index, Space, Offset>;
  using pair_type = pattern_pair<Index, Offset>;

 public:
  allocating_merge(const call<Space>& call, const pair_type& pair,
                   const resource_ptr<Space>& resource)
      : call_(call),
        pair_(pair),
        resource_(resource),
        scratch_(allocate<std::byte>(call, merge_tiles::bytes_for(pair.length()), resource)),
        tiles_(merge_tiles::in(scratch_.data(), pair.length())),
        samples_(ceil_div(tiles_.count + 1, cut_threads)),
        report_(allocate_report(call, sizeof(merge_status) + samples_ * sizeof(u32))) {}
  allocating_merge(const allocating_merge&) = delete;
  allocating_merge& operator=(const allocating_merge&) = delete;

  ~allocating_merge() {
    if constexpr (is_device<Space>) {
      if (reporting_) handled(cudaStreamSynchronize(call_.stream()));
    }
  }

  /// Waits. Returns nothing if a row is not canonical.
  template <class Values>
  std::optional<arrays> run(const Values& values) {
    status() = {};
    cut();
    std::optional<arrays> out;
    std::size_t guess = guess_size();
    if (status().not_canonical != 0) return {};
    try {
      if (fits<Offset>(guess)) out = allocate_for(guess);
    } catch (const out_of_memory&) {
      if (!is_device<Space>) throw;
    }
    if (!out) out = allocate_for(guess = 0);  // The pass then only counts.
    fill(values, *out);
    if (status().not_canonical != 0) return {};

    if (status().nnz > guess) {
      out.reset();
      out = allocate_for(status().nnz);
      cut();
      fill(values, *out);
    }
    trim(out->column_indices);
    trim(out->values);
    return out;
  }

 private:
  /// Kernels report straight to pinned memory, which saves a copy on each round trip.
  static host_buffer<std::byte> allocate_report(const call<Space>& owner, std::size_t bytes) {
    resource_ptr<host_space> resource;
    if constexpr (is_device<Space>) resource = owner.context().pinned;
    return allocate<std::byte>(call<host_space>(owner.name(), any_device, owner.stream()), bytes,
                               resource);
  }

  [[nodiscard]] merge_status& status() { return *at_offset<merge_status>(report_.data(), 0); }
  [[nodiscard]] u32* samples() { return at_offset<u32>(report_.data(), sizeof(merge_status)); }

  void cut() {
    reporting_ = true;
    cut_tiles(call_, pair_, tiles_, samples(), &status());
  }

  void wait() {
    call_.wait();
    reporting_ = false;
  }

  std::size_t guess_size() {
    const auto most = static_cast<std::size_t>(pair_.a.nnz + pair_.b.nnz);
    if (!is_device<Space>) return status().nnz;
    const bool lopsided = static_cast<std::size_t>(lesser(pair_.a.nnz, pair_.b.nnz)) <= most / 9;
    if (lopsided || tiles_.count < tiles_worth_sampling) return most;
    wait();
    double parted = 0;
    for (std::size_t i = 0; i < samples_; ++i) parted += samples()[i];
    const double surely_shared = greater(parted - 3 * std::sqrt(parted), 0) * merge_stride;
    const auto shared = lesser(static_cast<i64>(surely_shared), lesser(pair_.a.nnz, pair_.b.nnz));
    return lesser(most - static_cast<std::size_t>(shared) + most / 128, most);
  }

  [[nodiscard]] arrays allocate_for(std::size_t nnz) const {
    return allocate_arrays<arrays>(call_, static_cast<std::size_t>(pair_.rows()), nnz, resource_);
  }

  template <class Values>
  void fill(const Values& values, arrays& out) {
    reporting_ = true;
    merge_tiles_into(
        call_, pair_, tiles_, values,
        merge_output<T, Index, Offset>{out.row_offsets.data(), out.column_indices.data(),
                                       out.values.data(), out.values.size(), 0},
        &status());
    wait();
  }

  /// Leaves at most an eighth, or a megabyte, of spare room.
  template <class Element>
  void trim(buffer<Element, Space>& array) {
    const std::size_t nnz = status().nnz;
    const std::size_t spare = array.size() - nnz;
    array.truncate(nnz);
    if (spare <= greater(nnz / 8, (1 << 20) / sizeof(Element))) return;
    auto exact = allocate<Element>(call_, nnz, resource_);
    call_.copy_bytes(exact.data(), array.data(), nnz * sizeof(Element));
    call_.wait();
    array = std::move(exact);
  }

  const call<Space>& call_;
  pair_type pair_;
  resource_ptr<Space> resource_;
  buffer<std::byte, Space> scratch_;
  merge_tiles tiles_;
  std::size_t samples_;
  host_buffer<std::byte> report_;
  bool reporting_ = false;  // A kernel may still write to `report_`.
};

}  // namespace cubby::detail
