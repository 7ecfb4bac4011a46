// Detects a sum of integers that does not fit 64 bits.
//
// The aggregation itself only looks for a value so large that a sum of all the rows could overflow.
// If there is one, a second pass compares each group's sum with the same sum in `double`.
#pragma once

#include <cubby/relational/detail/group/hash_group_by.cuh>

namespace cubby::detail::relational {

template <class Exact, class Approximate>
struct find_wrapped_sum {
  const Exact* exact;
  const Approximate* approximate;
  u64* count;

  CUBBY_HD void operator()(std::size_t group) const {
    if (has_wrapped(exact[group], approximate[group])) increment(*count);
  }
};

template <class Row, class Space>
class sum_overflow_check {
 public:
  /// Arms the sums in `aggregation`, so it must come before that runs.
  template <class Aggregation>
  sum_overflow_check(const call<Space>& call, Aggregation& aggregation, std::size_t rows,
                     const resource_ptr<Space>& resource)
      : call_(call) {
    aggregation.for_each_checked_sum([&](std::size_t, auto& sum) {
      if (found_.empty()) found_ = allocate_zeroed<u64>(call, resource);
      sum.safe_magnitude = max_value<i64> / max(rows, 1);
      sum.found_larger = found_.data();
    });
  }

  /// Waits, and throws if a sum has wrapped.
  template <class Batch, class Aggregation>
  void finish(const Batch& batch, Aggregation& aggregation) {
    if (found_.empty()) return call_.wait();
    if (call_.read(found_.data()) == 0) return;
    aggregation.for_each_checked_sum([&](std::size_t index, const auto& sum) {
      if (const u64 groups = count_wrapped(batch, sum.column); groups != 0) {
        call_.template fail<capacity_error>("the sum in aggregate ", index,
                                            " does not fit 64 bits in ", groups, " groups");
      }
    });
  }

 private:
  template <class Batch, class Reader>
  u64 count_wrapped(const Batch& batch, const Reader& column) {
    const number_accumulator<Reader> numbers{{{}, column}};
    const auto sums =
        hash_group_by<Row>(call_, batch,
                           make_aggregation<Row, Space>(sum_accumulator<Reader, true>{numbers},
                                                        sum_accumulator<Reader, false>{numbers}),
                           found_.resource());
    const auto& [exact, approximate] = sums.results;
    call_.fill_bytes(found_.data(), 0, sizeof(u64));
    for_each_index(call_, exact.size(),
                   find_wrapped_sum<value_of<decltype(exact)>, value_of<decltype(approximate)>>{
                       exact.data(), approximate.data(), found_.data()});
    return call_.read(found_.data());
  }

  const call<Space>& call_;
  buffer<u64, Space> found_;
};

}  // namespace cubby::detail::relational
