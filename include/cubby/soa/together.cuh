/// Copies several containers, such as an event's clusters, hits and tracks, in one launch.
#pragma once

#include <algorithm>
#include <tuple>

#include <cubby/soa/copy.cuh>

namespace cubby {

/// Containers, views, buffers or spans of one space, as one source for `to_host`, `to_host_async`
/// and `copy_to`. The result is a `std::tuple` of containers and buffers:
///
///     auto [clusters, hits] = cubby::to_host(cubby::together(gpu_clusters, gpu_hits), stream);
///
/// It refers to the containers, which a transfer keeps alive as it does a single one.
template <class... Sources>
class together {
  using first_type = detail::remove_cvref_t<std::tuple_element_t<0, std::tuple<Sources...>>>;

 public:
  /// That of every source.
  using space_type = detail::space_of<first_type>;

  static_assert((std::is_same_v<detail::space_of<Sources>, space_type> && ...),
                "cubby: containers that are copied together must be in one space");
  static_assert(
      ((std::is_reference_v<Sources> || std::is_trivially_copyable_v<Sources>) && ...),
      "cubby: a temporary container cannot be copied together with others; name it first");

  /// Refers to the sources, each of which is a named `soa` or `buffer`, a view or a span. A copy
  /// throws `invalid_argument` if the containers are on different devices.
  explicit together(Sources&&... sources) : memory_(std::forward<Sources>(sources)...) {}

  /// The first source's, if that is a container.
  [[nodiscard]] resource_ptr<space_type> resource() const {
    return detail::resource_of<space_type>(std::get<0>(memory_));
  }

  /// The containers' device, or -1 if there are only views.
  [[nodiscard]] int device() const {
    const auto common = [](const auto&... sources) {
      const int device = std::max({detail::device_of(sources)...});
      if (((detail::device_of(sources) == device ||
            detail::device_of(sources) == detail::any_device) &&
           ...)) {
        return device;
      }
      throw invalid_argument("cubby::together: the containers are on different devices");
    };
    return std::apply(common, memory_);
  }

 private:
  friend struct detail::access;

  std::tuple<Sources...> memory_;
};

template <class... Sources>
together(Sources&&...) -> together<Sources...>;

/// Queues a copy of each source into an existing host container, in one launch and under the rules
/// for a single one. Can be captured.
///
/// @param destinations In the same order: a `host_soa` for each container, and a pinned range of
///     the same length for each range.
template <class... Sources, class... Destinations>
void to_host_async(const together<Sources...>& sources,
                   const together<Destinations...>& destinations,
                   cuda::stream_ref stream = cudaStream_t{}) {
  detail::columnar::copy_each_into<host_space>("cubby::to_host_async", sources, destinations,
                                               stream, std::index_sequence_for<Sources...>{});
}

/// The same from pinned memory to the device.
template <class... Sources, class... Destinations>
void to_device_async(const together<Sources...>& sources,
                     const together<Destinations...>& destinations,
                     cuda::stream_ref stream = cudaStream_t{}) {
  detail::columnar::copy_each_into<device_space>("cubby::to_device_async", sources, destinations,
                                                 stream, std::index_sequence_for<Sources...>{});
}

}  // namespace cubby
