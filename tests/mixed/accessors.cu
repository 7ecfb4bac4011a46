// An accessor of a temporary keeps its memory, or does not compile.
#include <cubby/hash_map.cuh>
#include <cubby/relational.cuh>
#include <cubby/soa.cuh>

#include "support/test.cuh"

namespace accessors {

using cubby::detail::detected;

struct number : cubby::column<int> {};
struct event : cubby::container_scalar<int> {};
template <class Space>
using rows = cubby::soa<cubby::layout<number, event>, Space>;

template <class T>
using view_result = decltype(std::declval<T>().view());
template <class T>
using const_view_result = decltype(std::declval<T>().const_view());
template <class T>
using row_result = decltype(std::declval<T>()[0]);

template <template <class> class Accessor, class... Owners>
inline constexpr bool needs_a_name =
    ((detected<Accessor, Owners&> && detected<Accessor, const Owners&> &&
      !detected<Accessor, Owners> && !detected<Accessor, const Owners>) &&
     ...);

static_assert(needs_a_name<view_result, cubby::buffer<int>, cubby::gpu_hash_map<int, int>,
                           cubby::gpu_hash_set<int>, cubby::key_index<int>, cubby::join_table<int>,
                           rows<device_space>>);
static_assert(needs_a_name<const_view_result, cubby::gpu_hash_map<int, int>,
                           cubby::gpu_hash_set<int>, cubby::key_index<int>, rows<device_space>>);
static_assert(needs_a_name<row_result, rows<host_space>>);
static_assert(!std::is_convertible_v<cubby::buffer<int>, cubby::span<const int>>);

template <class T>
using probe_rows_result = decltype(std::declval<T>().probe_rows());
template <class T>
using keys_result = decltype(std::declval<T>().keys());
template <class T>
using aggregate_result = decltype(std::declval<T>().template get<0>());
template <class T>
using column_result = decltype(std::declval<T>().template get<number>());
using grouped =
    decltype(cubby::group_by(std::vector<int>(), cubby::aggregates(cubby::first_row{})));

// A const temporary cannot give up its memory.
template <template <class> class Accessor, class Owner>
inline constexpr bool refuses_const_temporary =
    detected<Accessor, Owner> && detected<Accessor, const Owner&> &&
    !detected<Accessor, const Owner>;

static_assert(refuses_const_temporary<probe_rows_result, cubby::row_pairs<>>);
static_assert(refuses_const_temporary<keys_result, cubby::key_index<int>>);
static_assert(refuses_const_temporary<keys_result, grouped>);
static_assert(refuses_const_temporary<aggregate_result, grouped>);
static_assert(refuses_const_temporary<column_result, rows<host_space>>);

}  // namespace accessors

TEST_IN_BOTH_SPACES("the parts of a temporary result outlive it") {
  using namespace accessors;
  const test::context<TestType> on;
  const auto s = on.stream;
  const auto resource = test::watch<TestType>();
  const auto keys = cubby::copy_to<TestType>(std::vector{7, 3, 7}, resource, s);
  const auto text = on.put({'a', 'b', 'a'});
  const auto offsets = cubby::copy_to<TestType>(std::vector{0, 1, 2, 3}, resource, s);
  const auto valid = on.template put<u8>({0b101});
  const cubby::join_table<int, TestType> table(keys, resource, s);
  const auto group = [&](const auto& by) {
    return cubby::group_by<TestType>(by, cubby::aggregates(cubby::first_row{}), cubby::reproducible,
                                     s);
  };
  const auto number_keys = [&] {
    cubby::key_index<int, TestType> index(0, resource, s);
    index.insert(keys, on.filled(3, 0), cubby::first_appearance, s);
    return index;
  };
  const auto make_rows = [&] {
    rows<TestType> made(3, resource, s);
    made.resize(3, s);
    cubby::copy(keys, made.template get<number>(s), s);
    return made;
  };

  const auto outlives = [&](const auto& take_part, const auto& expected) {
    const std::size_t before = resource->live_bytes;
    const auto part = take_part();
    CHECK(resource->live_bytes > before);
    CHECK(on.get(part) == expected);
  };
  outlives([&] { return table.inner_join(keys, s).probe_rows(); }, std::vector{0, 0, 1, 2, 2});
  outlives([&] { return table.left_join(keys, s).build_rows(); }, std::vector{0, 2, 1, 0, 2});
  outlives([&] { return group(keys).keys(); }, std::vector{7, 3});
  outlives([&] { return group(keys).template get<0>(); }, std::vector{0, 1});
  outlives([&] { return group(cubby::nullable(keys, valid)).validity(); }, std::vector<u8>{0b01});
  outlives([&] { return group(cubby::strings(offsets, text)).keys().bytes; },
           std::vector{'a', 'b'});
  outlives([&] { return number_keys().keys(s); }, std::vector{7, 3});
  outlives([&] { return make_rows().template get<number>(s); }, std::vector{7, 3, 7});
  STATIC_CHECK(std::is_same_v<decltype(rows<host_space>().get<event>()), int>);
}
