// The body of `renumber`: collect the distinct labels, sort them, and remap to their ranks.
#pragma once

#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/hash/detail/remap/dispatch.cuh>
#include <cubby/hash/detail/remap/distinct_labels.cuh>

namespace cubby::detail::hashing {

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
  compact_unordered(call,
                    retrieve_entry<Table, every_entry>{{table}, {}, labels.data(), nullptr, size},
                    count.data());
  for_each_index(call, size, prepare_label_sort<Label>{labels.data(), keys.data(), sorted.data()});
  sort_pairs(call, keys, sorted, 8 * sizeof(Label));
  for_each_index(call, size, restore_label<Label>{sorted.data(), labels.data()});
  return labels;
}

template <class Space, class Result, class Labels, class Out>
Result run_renumber(const Labels& labels, Out& out, bool keeps_zero, cuda::stream_ref stream) {
  using Label = value_of<const Labels>;
  using Number = value_of<Out>;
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
        seen.add(chunk_call, {in, count, keeps_zero});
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
  Result result{std::move(sorted), access::make<decltype(Result::numbers)>(std::move(numbers))};
  with_lookup(call, access::memory(result.numbers), std::size(labels), result.numbers.resource(),
              [&](const auto& lookup) { translate_staged(arrays, lookup, fill_rule<Number>{}); });
  return result;
}

}  // namespace cubby::detail::hashing
