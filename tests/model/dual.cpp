#include <cubby/model/dual.cuh>

#include "support/test.cuh"

namespace {

using number = cubby::dual<double>;

/// Compares the value with that for a `double`, and the slope with a central difference.
template <class Function>
test::comparison differentiates(const Function& f, double x) {
  constexpr double step = 1e-6;
  const number y = f(number(x, 3));
  return test::near(std::vector{y.value, y.tangent / 3},
                    std::vector{f(x), (f(x + step) - f(x - step)) / (2 * step)}, 1e-8);
}

}  // namespace

#define CHECK_SLOPE(expression) CHECK(differentiates([](auto x) { return expression; }, at))

TEST_CASE("dual numbers have the slopes of their functions") {
  const double at = GENERATE(0.2, 0.7);
  CHECK_SLOPE((2 - x) * x / (x + 1.5) + -x);
  CHECK_SLOPE(sqrt(x) + 2 * cbrt(-x));
  CHECK_SLOPE(exp(x) + 2 * expm1(x));
  CHECK_SLOPE(log(x) + 2 * log1p(x) + 3 * log10(x));
  CHECK_SLOPE(sin(x) + 2 * cos(x) + 3 * tan(x));
  CHECK_SLOPE(asin(x) + 2 * acos(x) + 3 * atan(x));
  CHECK_SLOPE(sinh(x) + 2 * cosh(x) + 3 * tanh(x));
  CHECK_SLOPE(asinh(x) + 2 * acosh(1 + x) + 3 * atanh(x));
  CHECK_SLOPE(fabs(x - 0.5) + 2 * abs(x) + floor(4 * x));
  CHECK_SLOPE(fmin(x, 1 - x) + 3 * fmax(x, 0.5) + copysign(x * x, x - 0.5));
  CHECK_SLOPE(pow(x, x) + pow(2, x) + pow(-x, 3));
  CHECK_SLOPE(x < 0.5 ? x * x : x);
}

TEST_CASE("a constant's slope is 0 even where a variable's is infinite") {
  CHECK((number(2, 1) + log(number(0))).tangent == 1);
  CHECK(sqrt(number(0, 1)).tangent == 0);
  CHECK(pow(number(0, 1), 1).tangent == 1);
  CHECK(pow(number(0, 1), number(2, 1)).tangent == 0);
}

TEST_CASE("a function that has become flat has the slope 0, though its argument's overflows") {
  const number x(GENERATE(709.0, 800.0), 20);
  CHECK((1 / (1 + exp(x))).tangent == 0);
  CHECK(pow(cosh(x + 1), -2).tangent == 0);
  CHECK(tanh(exp(x)).tangent == 0);
  CHECK(exp(-1 / number(0, 1)).tangent == 0);
  CHECK(pow(2, -exp(x)).tangent == 0);
}
