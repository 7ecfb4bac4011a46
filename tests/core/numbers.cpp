#include <cmath>

#include <cubby/core/detail/io/text.cuh>
#include <cubby/core/detail/parallel/sort.cuh>

#include "support/test.cuh"

using cubby::detail::fits;
using cubby::detail::parse_integer;
using cubby::detail::parse_real;

TEST_CASE("fits is true only for an exact conversion") {
  CHECK(fits<u8>(255));
  CHECK_FALSE(fits<u8>(256));
  CHECK_FALSE(fits<u32>(-1));
  CHECK_FALSE(fits<int>(0x80000000U));
  CHECK(fits<float>(16'777'216U));
  CHECK_FALSE(fits<float>(16'777'217U));
  CHECK_FALSE(fits<float>(0xffffffffU));
  CHECK(fits<float>(INT32_MIN));
  CHECK_FALSE(fits<double>(INT64_MAX));
  CHECK(fits<int>(-2147483648.0));
  CHECK_FALSE(fits<int>(2147483648.0));
  CHECK_FALSE(fits<int>(0.5));
  CHECK_FALSE(fits<int>(NAN));
  CHECK(fits<float>(0.5));
  CHECK_FALSE(fits<float>(0.1));
  CHECK_FALSE(fits<u64>(-1.0));
}

TEST_CASE("numbers are parsed in every usual spelling, and nothing else") {
  CHECK(parse_real<double>("+1.5D+02") == 150.0);
  CHECK(parse_real<double>("1.5-103") == 1.5e-103);
  CHECK(parse_real<float>("1e-60") == 0.0F);
  CHECK(parse_real<double>("4.9e-324") == 4.9e-324);
  CHECK(parse_real<double>("1e-99999") == 0.0);
  for (const char* bad :
       {"", "+", "-", "1e400", "1,5", "1.5.2", "12abc", "+-1", "3-4", "0x10", "1e"}) {
    CAPTURE(bad);
    CHECK_FALSE(parse_real<double>(bad));
    CHECK_FALSE(parse_integer<int>(bad));
  }
  CHECK(parse_integer<int>("-1.20e+01") == -12);
  CHECK(parse_integer<u64>("+18446744073709551615.0") == ~u64{0});
  CHECK(parse_integer<u8>("-0.0") == 0);
  for (const char* bad :
       {"1.5", "1.0000000000000000000001", "256", "-1", "nan", "inf", "1e-9999"}) {
    CAPTURE(bad);
    CHECK_FALSE(parse_integer<u8>(bad));
  }
}

TEST_CASE("sort keys keep the order of their values") {
  using cubby::detail::sort_key;
  const std::vector<float> rising{-INFINITY, -2.0F, -1e-40F, 0.0F, 1e-40F, 3.0F, INFINITY, -NAN};
  for (std::size_t i = 1; i < rising.size(); ++i)
    CHECK(sort_key(rising[i - 1]) < sort_key(rising[i]));
  CHECK(sort_key(-0.0) == sort_key(0.0));
  CHECK(sort_key(std::int8_t{-128}) < sort_key(std::int8_t{127}));
}
