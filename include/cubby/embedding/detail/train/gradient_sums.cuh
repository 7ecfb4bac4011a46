// Gradients that have been summed and not yet applied: a row of floats for each distinct key.
#pragma once

#include <optional>

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/embedding/detail/train/finite_check.cuh>
#include <cubby/embedding/detail/train/step.cuh>

namespace cubby::detail::embedding {

/// Of `count` rows that have `floats` in all.
inline u32 checked_stride(const named_call& call, std::size_t count, std::size_t floats) {
  if (count == 0) return 0;
  if (count >= max_value<u32>)
    call.fail<capacity_error>("gradients have fewer than ", max_value<u32>, " entries, not ",
                              count);
  const std::size_t stride = floats / count;
  if (stride == 0 || stride % quad::size != 0 || stride > max_row_width)
    call.fail("rows has ", stride, " floats for each key, which is no store's stride");
  return static_cast<u32>(stride);
}

template <class Key>
struct summed_entries {
  std::size_t count = 0;
  /// The floats of a row: those of the widest table, rounded up to whole quads.
  u32 stride = 0;
  Key* keys = nullptr;
  /// It is `no_table` for an entry that is not in use.
  u16* tables = nullptr;
  float* rows = nullptr;
  /// Whether they are an `embedding_gradients`' own.
  bool are_owned = false;

  [[nodiscard]] key_batch batch() const {
    key_batch entries = key_batch::of(keys, count, 0);
    entries.tables = tables;
    return entries;
  }

  [[nodiscard]] batch_gradients<float> gradients() const { return {{rows, stride, true}}; }

  template <class Space>
  void check(const call<Space>& call) const {
    if (are_owned && call.capturing()) {
      call.template fail<capture_error>(
          "each sum replaces the memory of an embedding_gradients, so a graph cannot keep it; use "
          "an embedding_gradients_view of your own memory");
    }
    call.check_memory("the gradients' keys", keys, count);
    call.check_memory("the gradients' tables", tables, count);
    call.check_memory("the gradients' rows", rows, count);
  }
};

template <class Key, class Space>
struct gradient_sums {
  u32 stride = 0;
  buffer<Key, Space> keys;
  buffer<u16, Space> tables;
  buffer<float, Space> rows;

  static gradient_sums of_size(const call<Space>& call, std::size_t count, u32 stride,
                               const resource_ptr<Space>& resource) {
    return {stride, allocate<Key>(call, count, resource), allocate<u16>(call, count, resource),
            allocate<float>(call, count * stride, resource)};
  }

  [[nodiscard]] summed_entries<Key> entries() const {
    auto& own = const_cast<gradient_sums&>(*this);
    return {keys.size(), stride, own.keys.data(), own.tables.data(), own.rows.data(), true};
  }
};

/// A sink for `reduce_gradients`. A narrow table's row ends in zeros.
struct store_gradient {
  key_batch keys;
  /// Null if every row has the whole stride.
  const table_info* tables;
  /// If it has no masks, a key's entry is its last position.
  selection_view entries;
  void* out_keys;
  u16* out_tables;
  float* out_rows;
  u32 stride;
  u32 lanes_per_row;

  [[nodiscard]] CUBBY_HD u32 width_of(u32 position) const {
    return tables == nullptr ? stride : tables[keys.table_of(position)].width;
  }

  template <class G>
  CUBBY_HD void operator()(const sorted_gradients<G>& terms, bool has_key, u32 position,
                           const key_gradient& gradient) const {
    struct item {
      key_gradient gradient;
      u32 entry;
      u32 width;
    };
    item own{gradient, position, 0};
    if (has_key) {
      if (entries.masks != nullptr) own.entry = static_cast<u32>(entries.place(position));
      own.width = width_of(position);
      const u64 key = keys[position];
      memcpy(static_cast<std::byte*>(out_keys) + u64{own.entry} * keys.key_bytes, &key,
             keys.key_bytes);
      out_tables[own.entry] = static_cast<u16>(keys.table_of(position));
    }
    warp_group::for_each_row(
        lanes_per_row, has_key, own, [&](const item& each, const row_lanes& lanes) {
          for (u32 column = lanes.first_column(); column < stride;
               column += lanes.columns_at_once()) {
            const quad total =
                column < each.width ? each.gradient.at(terms, column, each.width) : quad{};
            total.store(out_rows + u64{each.entry} * stride + column, quad::size, true);
          }
        });
  }
};

struct is_last_of_key {
  const u32* lasts;

  CUBBY_HD bool operator()(std::size_t i) const { return lasts[i] == i; }
};

struct report_bad_offsets {
  const write_status* status;
  u64* errors;

  CUBBY_HD void operator()(std::size_t) const {
    if (status->bad_bags != 0) atomic_add(errors + static_cast<u8>(failure::bad_offsets), 1);
  }
};

/// How one batch of gradients is summed.
template <class Space>
struct summing {
  const detail::call<Space>& call;
  const executor& workers;
  resource_ptr<Space> resource;
  /// A sum that may wait has an entry for each distinct key, and any other one for each position.
  bool may_wait;

  /// `room(count, stride)` gives the entries to set, of which there may be more than `count`.
  /// `tables` is as in `store_gradient`, and `errors` is needed only for offsets that are
  /// unchecked.
  template <class G, class Room>
  void sum(const key_batch& keys, const batch_gradients<G>& given, const table_info* tables,
           u32 width, u64* errors, const Room& room) const {
    key_groups<Space> groups(call, workers, {}, 0, keys, {true, false, true}, resource);
    std::optional<selection<Space>> entries;
    if (may_wait) entries.emplace(call, keys.count, is_last_of_key{groups.lasts()}, resource);
    gradient_reducer<G, Space> reducer(call, groups, given, width, resource);
    const u32 stride = round_up(width, quad::size);
    const auto out = room(entries ? entries->size(call) : keys.count, stride);
    call.fill_bytes(out.keys, 0, out.count * sizeof *out.keys);
    call.fill_bytes(out.tables, 0xff, out.count * sizeof(u16));
    key_scheduler<Space>(call, groups)
        .run(workers, reducer.job(store_gradient{
                          keys, tables, entries ? entries->view() : selection_view{}, out.keys,
                          out.tables, out.rows, stride, lanes_for(stride)}));
    if (!given.are_checked) for_each_index(call, 1, report_bad_offsets{groups.status(), errors});
  }

  /// A `room` that allocates `sums`.
  template <class Key>
  auto room_in(gradient_sums<Key, Space>& sums) const {
    return [this, &sums](std::size_t count, u32 stride) {
      sums = gradient_sums<Key, Space>::of_size(call, count, stride, resource);
      // Entries that stay unused are copied with the others.
      if (!may_wait) zero_bytes(call, sums.rows.data(), sums.rows.size() * sizeof(float));
      return sums.entries();
    };
  }

  /// A `room` that checks the caller's entries.
  template <class Key>
  auto room_in(const summed_entries<Key>& given) const {
    return [this, &given](std::size_t count, u32) {
      if (given.count < count)
        call.fail("the view has ", given.count, " entries, but ", count, " are needed");
      return given;
    };
  }

  template <class Key, class Into>
  void merge(const summed_entries<Key>& from, Into& into) const {
    sum(from.batch(), from.gradients(), nullptr, max(from.stride, 1), nullptr, room_in(into));
  }

  /// The sum of `own`, which may be empty, and then of some entries with the same stride.
  template <class Key>
  gradient_sums<Key, Space> add(const gradient_sums<Key, Space>& own, u32 stride, std::size_t count,
                                const Key* keys, const u16* tables, const float* rows) const {
    const std::size_t first = own.keys.size();
    if (first + count >= max_value<u32>)
      call.template fail<capacity_error>("gradients have fewer than ", max_value<u32>,
                                         " entries, not ", first + count);
    auto both = gradient_sums<Key, Space>::of_size(call, first + count, stride, resource);
    const auto join = [&](auto* to, const auto* front, const auto* back, std::size_t each) {
      call.copy_bytes(to, front, first * each * sizeof *to);
      call.copy_bytes(to + first * each, back, count * each * sizeof *to);
    };
    join(both.keys.data(), own.keys.data(), keys, 1);
    join(both.tables.data(), own.tables.data(), tables, 1);
    join(both.rows.data(), own.rows.data(), rows, stride);
    gradient_sums<Key, Space> sums;
    merge(both.entries(), sums);
    return sums;
  }
};

/// A visitor for `for_each_quad`. It reads no row unless it may change it.
struct scale_and_clamp {
  const u16* tables;
  float* rows;
  u32 stride;
  late_number factor;
  late_number limit;

  [[nodiscard]] CUBBY_HD row_extent row(std::size_t i) const {
    const bool changes = factor.get() != 1 || limit.get() <= max_float;
    return {i * stride, changes && tables[i] != no_table ? stride : 0};
  }

  CUBBY_HD void operator()(u64 offset, u32) const {
    const auto by = static_cast<float>(factor.get());
    const auto most = static_cast<float>(limit.get());
    quad row = quad::load(rows + offset, quad::size, true);
    quad::for_each([&](u32 j) {
      const float scaled = by == 0 ? 0 : row.at[j] * by;
      row.at[j] = scaled > most ? most : scaled < -most ? -most : scaled;
    });
    row.store(rows + offset, quad::size, true);
  }
};

/// The sum of each entry's squares.
struct square_rows {
  static constexpr unsigned threads_per_sm = 16384;

  const u16* tables;
  const float* rows;
  std::size_t count;
  u32 stride;
  u32 lanes_per_row;
  double* out;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }

  CUBBY_HD void operator()(const warp_group& group, std::size_t i, bool has_entry) const {
    const bool is_used = has_entry && tables[i] != no_table;
    if (has_entry && !is_used) out[i] = 0;
    if (is_used)
      prefetch_row(reinterpret_cast<const std::byte*>(rows + i * stride), stride * sizeof(float));
    group.for_each_row(lanes_per_row, is_used, u64{i}, [&](u64 entry, const row_lanes& lanes) {
      row_sum<double> squares;
      for (u32 column = lanes.first_column(); column < stride; column += lanes.columns_at_once()) {
        const quad row = quad::load(rows + entry * stride + column, quad::size, true);
        quad::for_each([&](u32 j) { squares.add(column, double{row.at[j]} * row.at[j]); });
      }
      const double total = squares.total(lanes);
      if (lanes.rank == 0) out[entry] = total;
    });
  }
};

/// One level of a tree of sums, in place. The last level also writes the root's square root.
struct fold_squares {
  double* values;
  std::size_t count;
  std::size_t nodes;
  float* norm;

  CUBBY_HD void operator()(std::size_t node) const {
    double total = 0;
    CUBBY_DETAIL_UNROLL_4
    for (std::size_t i = node; i < count; i += nodes) total += values[i];
    if (nodes == 1) *norm = static_cast<float>(sqrt(total));
    if (nodes != 1) values[node] = total;
  }
};

/// Queues the Euclidean norm of all the rows, with the same bits in both spaces.
template <class Key, class Space>
void queue_norm(const call<Space>& call, const summed_entries<Key>& sums, float* norm) {
  std::size_t count = sums.count;
  auto values = allocate<double>(call, count, nullptr);
  for_each_key(call, executor(0), nullptr, count,
               square_rows{sums.tables, sums.rows, count, sums.stride,
                           lanes_for(max(sums.stride, 1)), values.data()});
  do {
    const std::size_t nodes = max(ceil_div(count, gradient_fan_in), 1);
    for_each_index(call, nodes, fold_squares{values.data(), count, nodes, norm});
    count = nodes;
  } while (count != 1);
}

}  // namespace cubby::detail::embedding
