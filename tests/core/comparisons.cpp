// The comparisons that the other tests rely on.
#include <map>

#include <catch2/catch_test_macros.hpp>

#include "support/compare.hpp"

namespace {

std::string failure_of(const test::comparison& result) {
  CHECK_FALSE(result);
  return Catch::StringMaker<test::comparison>::convert(result);
}

}  // namespace

TEST_CASE("a failed comparison names the first difference") {
  using bytes = std::vector<unsigned char>;
  CHECK(failure_of(test::same(bytes{1, 2, 3}, {1, 5, 6})) == "element 1 of 3: 2 != 5");
  CHECK(failure_of(test::same(bytes{1}, {1, 2})) == "size 1 != 2");
  CHECK(failure_of(test::same(bytes{3, 2}, {1})) == "size 2 != 1: element 0 of 2: 3 != 1");
  CHECK(failure_of(test::equal(1.0F, 1.0000001F)) == "1 != 1.00000012");
  CHECK(failure_of(test::equal(1, 1) && test::equal(2, 3).in("rows") && test::equal(4, 5)) ==
        "rows: 2 != 3");

  using state = std::tuple<int, std::map<int, std::string>>;
  CHECK(failure_of(test::equal(state{1, {{7, "a"}}}, {1, {{7, "b"}}})) ==
        "member 1: element 0 of 1: member 1: a != b");

  struct opaque {
    unsigned char low, high;
  };
  CHECK(failure_of(test::same(std::vector<opaque>{{1, 255}}, {{1, 0}})) ==
        "element 0 of 1: bytes 01 ff != bytes 01 00");
}

TEST_CASE("same compares bits, equal compares values and near allows a tolerance") {
  const std::vector<double> nan{NAN};
  const std::vector<double> zero{0.0};
  CHECK(test::same(nan, nan));
  CHECK(failure_of(test::equal(nan, nan)) == "element 0 of 1: nan != nan");
  CHECK(test::equal(zero, {-0.0}));
  CHECK(failure_of(test::same(zero, {-0.0})) == "element 0 of 1: 0 != -0");
  CHECK(test::near(std::vector{100.5}, std::vector{100.0}, 0.01));
  CHECK(failure_of(test::near(std::vector{0.5}, zero, 0.01)) == "element 0 of 1: 0.5 != 0");
  CHECK_FALSE(test::near(nan, nan, 1));
}
