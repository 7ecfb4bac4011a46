// What is taken from a temporary keeps its memory, or does not compile.
#include <cubby/sparse/plan.cuh>

#include "sparse/reference.cuh"

namespace temporaries {

using cubby::detail::detected;
using matrix = cubby::host_csr_matrix<double>;
using plan = cubby::geam_plan<int, host_space>;
using room = cubby::pending_csr<double, int, host_space>;
using term = cubby::csr_term<double, int, host_space>;

template <class T>
using values_of = decltype(std::declval<T>().values());
template <class T>
using view_of = decltype(std::declval<T>().view());
template <class T>
using waited = decltype(std::declval<T>().wait());
template <class T>
using transpose_of = decltype(cubby::transposed(std::declval<T>()));
template <class Plan>
using view_by_plan = decltype(std::declval<Plan>().view(cubby::host_span<double>()));
template <class Values>
using view_of_values = decltype(std::declval<plan&>().view(std::declval<Values>()));

static_assert(!std::is_convertible_v<values_of<matrix>, cubby::host_span<const double>>);
static_assert(!std::is_convertible_v<view_of<matrix>, matrix::const_view_type>);
static_assert(detected<values_of, const matrix&> && !detected<values_of, const matrix>);
static_assert(detected<values_of, room&> && !detected<values_of, room>);
static_assert(detected<waited, room&> && !detected<waited, room>);
static_assert(detected<view_by_plan, plan&> && !detected<view_by_plan, plan>);
static_assert(detected<view_of_values, std::vector<double>&>);
static_assert(!detected<view_of_values, std::vector<double>>);
static_assert(!detected<view_of_values, cubby::host_buffer<double>>);
static_assert(std::is_convertible_v<transpose_of<matrix&>, term>);
static_assert(std::is_convertible_v<transpose_of<matrix::view_type>, term>);
static_assert(!std::is_convertible_v<transpose_of<matrix>, term>);

TEST_IN_BOTH_SPACES("what is taken from a temporary matrix or plan keeps its memory") {
  const test::context<TestType> on;
  const auto resource = test::watch<TestType>();
  const cubby::csr_matrix<double, int, TestType> a(2, 2, std::vector{0, 1, 1}, std::vector{1},
                                                   std::vector{3.0}, resource, on.stream);
  const auto sum = [&] { return cubby::geam(1, a, 1, a, on.stream); };
  const auto keeps_memory = [&](const auto& take) {
    const std::size_t before = resource->live_bytes;
    auto taken = take();
    CHECK(resource->live_bytes > before);
    return taken;
  };
  const test::reference<double> expected{2, {{{1, 6}}, {}}};
  CHECK(on.get(keeps_memory([&] { return sum().values(); })) == std::vector{6.0});
  CHECK(on.get(keeps_memory([&] { return sum().column_indices(); })) == std::vector{1});
  CHECK(on.get(keeps_memory([&] { return sum().row_offsets(); })) == std::vector{0, 1, 1});
  CHECK(matches(on, keeps_memory([&] { return sum().view(); }), expected));
  CHECK(matches(on, keeps_memory([&] { return validate(sum(), on.stream); }), expected));
  CHECK(on.get(keeps_memory([&] { return cubby::geam_plan(a, a, on.stream).row_offsets(); })) ==
        std::vector{0, 1, 1});

  const auto of_matrix = keeps_memory([&] { return transposed(sum()); });
  const auto of_view = transposed(a.view());
  CHECK(matches(on, cubby::geam(1, of_matrix, -1, of_view, on.stream),
                test::reference<double>{2, {{}, {{0, 3}}}}));
}

}  // namespace temporaries
