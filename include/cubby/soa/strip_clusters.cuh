/// A ready layout for clusters of neighbouring strips in a silicon detector.
#pragma once

#include <cubby/soa/copy.cuh>

namespace cubby {
namespace strip {

/// The detector that the cluster lies in.
struct detector_id : column<std::uint32_t> {};
/// The lowest of its strips.
struct first_strip : column<std::uint16_t> {};
/// The number of strips, and so of ADC values.
struct size : column<std::uint16_t> {};
/// The charge-weighted position, in strips.
struct barycentre : column<float> {};
/// The sum of the ADC values.
struct charge : column<float> {};
/// Whether the cluster passed its thresholds.
struct accepted : column<bool> {};
/// One ADC value for each strip.
struct adcs : jagged_column<std::uint8_t> {};

/// The layout of `strip_clusters`.
using cluster_layout = layout<detector_id, first_strip, size, barycentre, charge, accepted, adcs>;

/// Appends a cluster with room for `strips` ADC values, and sets its detector, first strip and
/// size.
///
/// @return The row, whose other fields the caller fills in. It tests false if there was no room.
template <class Space>
[[nodiscard]] CUBBY_HD auto append(const soa_view<cluster_layout, Space>& clusters,
                                   std::uint32_t detector, std::uint16_t first,
                                   std::uint16_t strips) {
  const auto row = clusters.append(strips);
  row.template get<detector_id>() = detector;
  row.template get<first_strip>() = first;
  row.template get<size>() = strips;
  return row;
}

/// A read-only view of clusters.
template <class Space = device_space>
class cluster_view : public const_soa_view<cluster_layout, Space> {
 public:
  /// Any view of clusters converts to this one.
  template <soa_access Access>
  CUBBY_HD cluster_view(const basic_soa_view<cluster_layout, Space, Access>& clusters)
      : const_soa_view<cluster_layout, Space>(clusters) {}

  /// One cluster's ADC values.
  [[nodiscard]] CUBBY_HD span<const std::uint8_t, Space> adcs_of(std::size_t cluster) const {
    return (*this)[cluster].template get<adcs>();
  }

  /// One detector's clusters, by binary search. **The rows must be sorted by detector**, as
  /// `sort_by<strip::detector_id, strip::first_strip>` leaves them; appending alone does not.
  [[nodiscard]] CUBBY_HD cluster_view in_detector(std::uint32_t detector) const {
    const auto ids = this->template get<detector_id>();
    const std::size_t first = detail::partition_point(
        std::size_t{0}, ids.size(), [&](std::size_t i) { return ids[i] < detector; });
    const std::size_t last = detail::partition_point(
        first, ids.size(), [&](std::size_t i) { return ids[i] == detector; });
    return this->rows(first, last - first);
  }
};

}  // namespace strip

/// The capacity is `{clusters, total ADC values}`.
template <class Space = device_space>
using strip_clusters = soa<strip::cluster_layout, Space>;

template <class Space>
struct detail::copy_traits<strip::cluster_view<Space>>
    : detail::copy_traits<const_soa_view<strip::cluster_layout, Space>> {};

}  // namespace cubby
