#include <array>

#include <cuda/std/span>
#include <thrust/iterator/counting_iterator.h>

#include "relational/helpers.cuh"

namespace spaces {

template <class Keys, class... Each>
inline constexpr bool runs_on_host = std::is_same_v<
    cubby::detail::relational::group_by_space<void, Keys, cubby::aggregates<Each...>>, host_space>;

using vector = const std::vector<int>&;
using host = const cubby::host_buffer<int>&;
using device = const cubby::buffer<int>&;
using counted = cubby::iterator_range<thrust::counting_iterator<int>>;

static_assert(runs_on_host<std::vector<int>, cubby::row_count>);
static_assert(runs_on_host<cubby::host_buffer<int>, cubby::first_row, cubby::sum_of<vector>>);
static_assert(
    runs_on_host<cubby::key_columns<host, cubby::nullable<cubby::strings<vector, host>, host>>>);

// A device call takes all of these, if they are pinned, managed or empty.
static_assert(!runs_on_host<cubby::host_buffer<int>, cubby::sum_of<host>>);
static_assert(!runs_on_host<cubby::span<const int, host_space>>);
static_assert(!runs_on_host<std::array<int, 3>>);
static_assert(!runs_on_host<cubby::nullable<host, vector>>);
static_assert(!runs_on_host<cubby::strings<host, std::string>>);

// The host must never read what may be device memory.
static_assert(!runs_on_host<std::vector<int>, cubby::sum_of<device>>);
static_assert(!runs_on_host<std::vector<int>, cubby::sum_of<counted>>);
static_assert(!runs_on_host<cubby::nullable<vector, device>>);
static_assert(!runs_on_host<cubby::key_columns<vector, cuda::std::span<const int>>>);

TEST_CASE("group_by runs on the host for vectors") {
  const std::vector keys{7, 3, 7};
  const std::vector values{1.0, 2.0, 4.0};
  const auto wanted = cubby::aggregates(cubby::sum_of(values));
  CHECK(cubby::group_by(keys, wanted).size() == 2);
  const auto result = cubby::group_by(keys, wanted, cubby::reproducible);
  STATIC_CHECK(std::is_same_v<decltype(result.keys()), cubby::span<const int, host_space>>);
  CHECK(result.get<0>()[0] == 5);
}

#ifdef __CUDACC__
TEST_CASE("group_by runs on the device for pinned host buffers") {
  const test::gpu on;
  const auto keys =
      cubby::copy_to<host_space>(std::vector{7, 3, 7}, cubby::pinned_resource(), on.stream);
  const auto result =
      cubby::group_by(cubby::nullable(keys, std::vector<u8>{}),
                      cubby::aggregates(cubby::sum_of(keys)), cubby::reproducible, on.stream);
  STATIC_CHECK(std::is_same_v<decltype(result.keys()), cubby::span<const int, device_space>>);
  CHECK(on.get(result.get<0>()) == std::vector<std::int64_t>{14, 3});
}
#endif

}  // namespace spaces
