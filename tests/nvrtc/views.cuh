// Kernels on every kind of view. NVRTC compiles this file, and the test includes it for the types.
#pragma once

#include <cubby/hash/view.cuh>
#include <cubby/soa/view.cuh>
#include <cubby/sparse/view.cuh>

namespace jit {

struct row_number : cubby::column<int> {};
struct row_sum : cubby::column<double> {};
struct row_columns : cubby::jagged_column<int> {};
struct extremes : cubby::array_column<double, 2> {};
using summary = cubby::layout<row_number, row_sum, row_columns, extremes>;

struct wide_key {
  int part[3];
};

}  // namespace jit

#ifdef __CUDACC_RTC__

/// A thread for each row of `matrix` reads it, looks its number up, and updates the rest.
extern "C" __global__ void summarise(cubby::csr_view<const double> matrix,
                                     cubby::const_hash_map_view<int, int> names,
                                     cubby::hash_map_view<long long, double> column_maxima,
                                     cubby::hash_set_view<jit::wide_key> seen,
                                     cubby::soa_view<jit::summary> out) {
  const int row = static_cast<int>(threadIdx.x);
  const int first = matrix.row_offsets()[row];
  const int length = matrix.row_offsets().at(row + 1) - first;
  const auto added = out.append(length);
  if (!added) return;
  added.get<jit::row_number>() = names.find(row).value_or(-1);
  added.get<jit::row_sum>() = 0;
  added.get<jit::extremes>()[0] = static_cast<double>(names.size());
  for (const double value : matrix.values().subspan(first, length))
    added.get<jit::row_sum>() += value;
  for (int i = 0; i < length; ++i) {
    const int column = added.get<jit::row_columns>()[i] = matrix.column_indices()[first + i];
    column_maxima.insert_or_apply(column, matrix.values()[first + i], cubby::maximum{});
    seen.insert({{row, column, 0}});
  }
}

/// The calls that `summarise` leaves out.
extern "C" __global__ void remaining_calls(cubby::hash_map_view<float, jit::wide_key> map,
                                           cubby::hash_map_view<int, float> sums,
                                           cubby::const_hash_set_view<short> set,
                                           cubby::const_soa_view<jit::summary> rows) {
  map.insert(1, {});
  map.insert_or_assign(2, {});
  sums.insert_or_apply(1, 1, cubby::sum{});
  sums.insert_or_apply(1, 1, cubby::minimum{});
  sums.insert_or_apply(1, 1, [](float held, float given) { return held * given; });
  sums.find_or_insert(2, [] { return 1.0F; });
  if (sums.extract(2)) map.find_or_insert(3, [] { return jit::wide_key{}; });
  if (set.contains(1) && map.find(1) && rows.dropped() == 0) map.erase(1);
  const auto part = rows.select<jit::row_sum>().rows(0, rows.capacity());
  sums.insert(part.size(), part.at(0).get<jit::row_sum>() + part.get<jit::row_sum>()[0]);
}

#endif
