/// `renumber`. It has its own header because CUB's sort is slow to include.
#pragma once

#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/hash/remap.cuh>

namespace cubby {

/// Whether `renumber` treats label 0 as background.
enum class zero_label : std::uint8_t {
  keep,      ///< 0 stays 0.
  renumber,  ///< 0 is a label like any other.
};

/// The mapping that `renumber` applied, in both directions. A kept 0 is in neither.
template <class Label, class Number, class Space = device_space>
struct renumbering {
  /// The distinct labels in ascending order: `labels[i]` became `i + 1`.
  buffer<Label, Space> labels;
  /// From each label to its number.
  hash_map<Label, Number, Space> numbers;
};

namespace detail {

/// The first label of each run.
template <class Label, class Number>
struct run_heads {
  const Label* labels;
  std::size_t count;
  bool skips_zero;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] CUBBY_HD bool has(std::size_t i) const {
    return (i == 0 || labels[i] != labels[i - 1]) && !(skips_zero && labels[i] == 0);
  }
  [[nodiscard]] CUBBY_HD Label key(std::size_t i) const { return labels[i]; }
  [[nodiscard]] static CUBBY_HD Number value(std::size_t) { return 0; }
};

template <class Label>
struct prepare_label_sort {
  const Label* labels;
  sort_word<Label>* keys;
  sort_word<Label>* values;

  CUBBY_HD void operator()(std::size_t i) const {
    keys[i] = sort_key(labels[i]);
    values[i] = copy_bits<sort_word<Label>>(labels[i]);
  }
};

template <class Table>
struct number_label {
  using Label = typename Table::key_type;
  Table table;
  const sort_word<Label>* sorted;
  Label* labels;

  CUBBY_HD void operator()(std::size_t i) const {
    labels[i] = copy_bits<Label>(sorted[i]);
    table.combine(table.template find<writers::none>(labels[i]).slot,
                  static_cast<typename Table::mapped_type>(i + 1), replace{});
  }
};

/// Gives the keys of `table` the values 1, 2, ... in ascending order, and returns them in that
/// order.
template <class Space, class Table>
auto number_keys(const call<Space>& call, const Table& table, std::size_t size,
                 const resource_ptr<Space>& resource) {
  using Label = typename Table::key_type;
  auto labels = allocate<Label>(call, size, resource);
  auto keys = allocate<sort_word<Label>>(call, size, resource);
  auto sorted = allocate<sort_word<Label>>(call, size, resource);
  auto count = allocate_zeroed<u64>(call, resource);
  compact_unordered(call, retrieval<Table>{{table}, labels.data(), nullptr, size}, count.data());
  for_each_index(call, size, prepare_label_sort<Label>{labels.data(), keys.data(), sorted.data()});
  sort_pairs(call, keys, sorted, 8 * sizeof(Label));
  for_each_index(call, size, number_label<Table>{table, sorted.data(), labels.data()});
  return labels;
}

}  // namespace detail

/// Replaces the n distinct integer labels by 1 to n, in ascending order, and returns the mapping.
///
/// `out` may be `labels`. If its type cannot hold n, throws `capacity_error` and leaves it
/// unchanged. In the device space either array may be in host memory, as for `remap`.
template <class Space = device_space, class Labels, class Out>
auto renumber(const Labels& labels, Out&& out, zero_label zero,
              cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using Label = value_of<const Labels>;
  using Number = value_of<Out>;
  static_assert(std::is_integral_v<Label> && std::is_integral_v<Number>,
                "cubby: renumber takes integer labels and gives integers");
  const call<Space> call("cubby::renumber", device_of(labels), stream);
  check_label_arrays(call, labels, out);
  const resource_ptr<Space> resource = resource_of<Space>(labels);
  staged_arrays<Space, Label, Number> arrays(call, address_of(labels), address_of(out),
                                             std::size(labels), resource);

  table_owner<Label, Number, Space, hash<Label>, equal_to<Label>> seen(call, 1024, 0.5, {}, {},
                                                                       resource);
  std::mutex growth;
  std::size_t size = 0;
  arrays.for_each_chunk(
      false, [&](const auto& chunk_call, const Label* in, Number*, std::size_t count, std::size_t) {
        const run_heads<Label, Number> heads{in, count, zero == zero_label::keep};
        const std::lock_guard lock(growth);
        seen.make_room(chunk_call, size, heads);
        insert_direct(chunk_call, seen.get(), heads, count, keep_existing{});
        size = seen.counters(chunk_call).size();
      });
  if (!fits<Number>(size)) {
    call.template fail<capacity_error>(size, " distinct labels do not fit the output type");
  }

  auto sorted = number_keys(call, seen.get(), size, resource);
  renumbering<Label, Number, Space> result{
      std::move(sorted), access::make<hash_map<Label, Number, Space>>(std::move(seen))};
  with_lookup(call, result.numbers, std::size(labels),
              [&](const auto& lookup) { translate_staged(arrays, lookup, fill_rule<Number>{}); });
  return result;
}

}  // namespace cubby
