// Gradients that have been summed and not yet applied: a row of floats for each distinct key.
#pragma once

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/embedding/detail/train/step.cuh>

namespace cubby::detail::embedding {

template <class Key, class Space>
struct gradient_sums {
  /// The floats of a row: those of the widest table, rounded up to whole quads.
  u32 stride = 0;
  buffer<Key, Space> keys;
  /// It is `no_table` for an entry that is not in use.
  buffer<u16, Space> tables;
  buffer<float, Space> rows;

  static gradient_sums of_size(const call<Space>& call, std::size_t count, u32 stride,
                               const resource_ptr<Space>& resource) {
    return {stride, allocate<Key>(call, count, resource), allocate<u16>(call, count, resource),
            allocate<float>(call, count * stride, resource)};
  }

  [[nodiscard]] key_batch batch() const {
    key_batch entries = key_batch::of(keys.data(), keys.size(), 0);
    entries.tables = tables.data();
    return entries;
  }
};

template <class Space>
void refuse_capture_of_sums(const call<Space>& call) {
  if (call.capturing()) {
    call.template fail<capture_error>(
        "each sum replaces the memory of summed gradients, so calls on them cannot be captured");
  }
}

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

  /// `tables` is as in `store_gradient`, and `errors` is needed only for offsets that are
  /// unchecked.
  template <class Key, class G>
  gradient_sums<Key, Space> sum(const key_batch& keys, const batch_gradients<G>& given,
                                const table_info* tables, u32 width, u64* errors) const {
    key_groups<Space> groups(call, workers, {}, 0, keys, {true, false, true}, resource);
    std::optional<selection<Space>> entries;
    if (may_wait) entries.emplace(call, keys.count, is_last_of_key{groups.lasts()}, resource);
    gradient_reducer<G, Space> reducer(call, groups, given, width, resource);
    const u32 stride = round_up(width, quad::size);
    auto out = gradient_sums<Key, Space>::of_size(call, entries ? entries->size(call) : keys.count,
                                                  stride, resource);
    call.fill_bytes(out.keys.data(), 0, out.keys.size() * sizeof(Key));
    call.fill_bytes(out.tables.data(), 0xff, out.tables.size() * sizeof(u16));
    reducer.run(workers, store_gradient{keys, tables, entries ? entries->view() : selection_view{},
                                        out.keys.data(), out.tables.data(), out.rows.data(), stride,
                                        lanes_for(stride)});
    if (!given.are_checked) for_each_index(call, 1, report_bad_offsets{groups.status(), errors});
    return out;
  }

  /// The sum of `own`, which may be empty, and then of some entries with the same stride.
  template <class Key>
  gradient_sums<Key, Space> merge(const gradient_sums<Key, Space>& own, u32 stride,
                                  std::size_t count, const Key* keys, const u16* tables,
                                  const float* rows) const {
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
    return sum<Key>(both.batch(), batch_gradients<float>{{both.rows.data(), stride, true}}, nullptr,
                    stride, nullptr);
  }
};

struct scale_quad {
  const u16* tables;
  float* rows;
  u32 quads_per_row;
  late_number factor;

  CUBBY_HD void operator()(std::size_t i) const {
    if (tables[i / quads_per_row] == no_table) return;
    quad scaled = quad::load(rows + i * quad::size, quad::size, true);
    quad::for_each([&](u32 j) { scaled.at[j] *= static_cast<float>(factor.get()); });
    scaled.store(rows + i * quad::size, quad::size, true);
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
void queue_norm(const call<Space>& call, const gradient_sums<Key, Space>& sums, float* norm) {
  std::size_t count = sums.keys.size();
  auto values = allocate<double>(call, count, sums.rows.resource());
  for_each_key(call, executor(0), nullptr, count,
               square_rows{sums.tables.data(), sums.rows.data(), count, sums.stride,
                           lanes_for(max(sums.stride, 1)), values.data()});
  do {
    const std::size_t nodes = max(ceil_div(count, gradient_fan_in), 1);
    for_each_index(call, nodes, fold_squares{values.data(), count, nodes, norm});
    count = nodes;
  } while (count != 1);
}

}  // namespace cubby::detail::embedding
