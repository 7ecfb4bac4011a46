/// `renumber`. It has its own header because CUB's sort is slow to include.
#pragma once

#include <cubby/hash/detail/remap/renumber.cuh>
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

/// Replaces the n distinct labels by 1 to n, in ascending order. In the device space either array
/// may be in host memory, as for `remap`.
///
/// @tparam Space Where the work runs and the result lives. Arrays in host memory do not choose the
///     CPU, since the GPU takes them too: write `renumber<host_space>` for that.
/// @param labels A contiguous range of integers.
/// @param out A contiguous range of as many integers, of any width. It may be `labels`.
/// @return The `renumbering` that was applied, in `Space`.
/// @throws capacity_error If the type of `out` cannot hold n. It is left unchanged.
/// @throws invalid_argument If the arrays overlap without being the same.
template <class Space = device_space, class Labels, class Out>
auto renumber(const Labels& labels, Out&& out, zero_label zero,
              cuda::stream_ref stream = cudaStream_t{}) {
  using Label = detail::value_of<const Labels>;
  using Number = detail::value_of<Out>;
  static_assert(std::is_integral_v<Label> && std::is_integral_v<Number>,
                "cubby: renumber takes integer labels and gives integers");
  return detail::hashing::run_renumber<Space, renumbering<Label, Number, Space>>(
      labels, out, zero == zero_label::keep, stream);
}

}  // namespace cubby
