/// `renumber`. It has its own header because CUB's sort is slow to include.
#pragma once

#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/hash/detail/remap/distinct_labels.cuh>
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

namespace detail::hashing {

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

template <class Label>
struct restore_label {
  const sort_word<Label>* sorted;
  Label* labels;

  CUBBY_HD void operator()(std::size_t i) const { labels[i] = copy_bits<Label>(sorted[i]); }
};

template <class Number>
struct counting_from_one {
  CUBBY_HD Number operator[](std::ptrdiff_t index) const { return static_cast<Number>(index + 1); }
};

template <class Space, class Table>
auto sorted_keys(const call<Space>& call, const Table& table, std::size_t size,
                 const resource_ptr<Space>& resource) {
  using Label = typename Table::key_type;
  auto labels = allocate<Label>(call, size, resource);
  auto keys = allocate<sort_word<Label>>(call, size, resource);
  auto sorted = allocate<sort_word<Label>>(call, size, resource);
  auto count = allocate_zeroed<u64>(call, resource);
  compact_unordered(call, retrieval<Table>{{table}, labels.data(), nullptr, size}, count.data());
  for_each_index(call, size, prepare_label_sort<Label>{labels.data(), keys.data(), sorted.data()});
  sort_pairs(call, keys, sorted, 8 * sizeof(Label));
  for_each_index(call, size, restore_label<Label>{sorted.data(), labels.data()});
  return labels;
}

}  // namespace detail::hashing

/// Replaces the n distinct labels by 1 to n, in ascending order. In the device space either array
/// may be in host memory, as for `remap`.
///
/// @param labels A contiguous range of integers.
/// @param out A contiguous range of as many integers, of any width. It may be `labels`.
/// @return The `renumbering` that was applied, in `Space`.
/// @throws capacity_error If the type of `out` cannot hold n. It is left unchanged.
/// @throws invalid_argument If the arrays overlap without being the same.
template <class Space = device_space, class Labels, class Out>
auto renumber(const Labels& labels, Out&& out, zero_label zero,
              cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using namespace detail::hashing;
  using Label = value_of<const Labels>;
  using Number = value_of<Out>;
  static_assert(std::is_integral_v<Label> && std::is_integral_v<Number>,
                "cubby: renumber takes integer labels and gives integers");
  const call<Space> call("cubby::renumber", device_of(labels), stream);
  check_label_arrays(call, labels, out);
  const resource_ptr<Space> resource = resource_of<Space>(labels);
  staged_arrays<Space, Label, Number> arrays(call, address_of(labels), address_of(out),
                                             std::size(labels), resource);

  distinct_labels<Label, Space> seen(call, std::size(labels), resource);
  std::mutex one_at_a_time;
  arrays.for_each_chunk(
      false, [&](const auto& chunk_call, const Label* in, Number*, std::size_t count, std::size_t) {
        const std::lock_guard lock(one_at_a_time);
        seen.add(chunk_call, {in, count, zero == zero_label::keep});
      });
  const std::size_t size = seen.size();
  if (!fits<Number>(size)) {
    call.template fail<capacity_error>(size, " distinct labels do not fit the output type");
  }

  auto sorted = sorted_keys(call, seen.table(), size, resource);
  table_owner<Label, Number, Space, hash<Label>, equal_to<Label>> numbers(call, size, 0.5, {}, {},
                                                                          resource);
  bulk_insert(call, numbers.get(),
              make_batch<Label, Number>(sorted.data(), counting_from_one<Number>{}, size),
              keep_existing{}, numbers.workspace());
  renumbering<Label, Number, Space> result{
      std::move(sorted), access::make<hash_map<Label, Number, Space>>(std::move(numbers))};
  with_lookup(call, result.numbers, std::size(labels),
              [&](const auto& lookup) { translate_staged(arrays, lookup, fill_rule<Number>{}); });
  return result;
}

}  // namespace cubby
