#include <cmath>

#include "relational/helpers.cuh"

namespace {

struct stock_item {
  int number;
  char code[7];
};

template <class T, class Space>
std::vector<T> taken_values(const test::context<Space>& on,
                            const cubby::buffer<std::byte, Space>& bytes) {
  return on.get(cubby::span<const T, Space>(reinterpret_cast<const T*>(bytes.data()),
                                            bytes.size() / sizeof(T)));
}

}  // namespace

TEST_IN_BOTH_SPACES("take gathers elements of any type, and the missing value for the row -1") {
  const test::context<TestType> on;
  const auto items = on.template put<stock_item>({{4, "four"}, {5, "five"}});
  const auto taken = on.get(cubby::take<TestType>(items, on.template put<std::int64_t>({1, -1, 0}),
                                                  {-9, "none"}, on.stream));
  REQUIRE(taken.size() == 3);
  CHECK(std::string(taken[0].code) == "five");
  CHECK(taken[1].number == -9);
  CHECK(taken[2].number == 4);
  CHECK(on.get(cubby::take<TestType>(on.filled(0, 1.5), on.put({-1}), 2, on.stream)) ==
        std::vector{2.0});
  CHECK(cubby::take<TestType>(items, on.filled(0, 0), {}, on.stream).empty());
}

TEST_CASE("take runs on the CPU for vectors") {
  const cubby::host_buffer<int> taken = cubby::take(std::vector{7, 8}, std::vector{1, -1}, 0);
  CHECK(std::vector(taken.begin(), taken.end()) == std::vector{8, 0});
}

TEST_IN_BOTH_SPACES("take gives a mask only for nulls that the values cannot show") {
  const test::context<TestType> on;
  const auto numbers = on.put({1.0F, 2.0F, 3.0F});
  const auto mask = on.template put<u8>({0b1010});
  const auto take = [&](const cubby::any_column& column, std::initializer_list<int> rows,
                        std::optional<std::uint64_t> missing = {}) {
    return cubby::take<TestType>(column, on.put(rows), missing, on.stream);
  };
  const cubby::any_column reals{cubby::data_type::float32, numbers.data(), 3};
  const auto with_nan = take(reals, {2, -1});
  CHECK(taken_values<float>(on, with_nan.data)[0] == 3);
  CHECK(std::isnan(taken_values<float>(on, with_nan.data)[1]));
  CHECK(with_nan.validity.empty());

  const cubby::any_column masked{cubby::data_type::float32, numbers.data(), 3, mask.data(), 1};
  CHECK(on.get(take(masked, {2, 1, -1, 0}).validity) == std::vector<u8>{0b1001});
  CHECK(take(masked, {2, 0}).validity.empty());

  const auto codes = on.template put<std::int16_t>({5, -1, 7});
  const cubby::any_column marked{cubby::data_type::int16,     codes.data(), 3, nullptr, 0,
                                 cubby::null_marker::negative};
  const auto with_zeros = take(marked, {-1, 1, 2});
  CHECK(taken_values<std::int16_t>(on, with_zeros.data) == std::vector<std::int16_t>{0, 0, 7});
  CHECK(on.get(with_zeros.validity) == std::vector<u8>{0b100});
  const auto filled = take(marked, {-1, 1, 2}, 99);
  CHECK(taken_values<std::int16_t>(on, filled.data) == std::vector<std::int16_t>{99, 99, 7});
  CHECK(filled.validity.empty());
}

TEST_IN_BOTH_SPACES("take gathers random rows of strings") {
  const test::context<TestType> on;
  const auto numbers = test::random_numbers(300, 50, test::spread::even, 1);
  const auto words = test::mapped(numbers, test::word_for);
  const test::string_buffers<std::int32_t, TestType> text(on, words);
  const auto mask = on.put(test::mask_of(numbers, [](u32 n) { return n == 3; }));
  const cubby::any_column column{
      cubby::data_type::string, text.bytes.data(),   words.size(),     mask.data(), 5,
      cubby::null_marker::none, text.offsets.data(), text.bytes.size()};
  const auto rows = test::mapped(test::random_numbers(2000, 301, test::spread::even, 2),
                                 [](u32 n) { return static_cast<int>(n) - 1; });
  std::vector<int> offsets{0};
  std::vector<char> bytes;
  std::vector<u8> validity(rows.size() / 8);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] != -1 && numbers[rows[i]] != 3) {
      bytes.insert(bytes.end(), words[rows[i]].begin(), words[rows[i]].end());
      validity[i / 8] |= 1 << i % 8;
    }
    offsets.push_back(static_cast<int>(bytes.size()));
  }
  const auto taken = cubby::take<TestType>(column, on.put(rows), {}, on.stream);
  CHECK(test::same(taken_values<int>(on, taken.offsets), offsets));
  CHECK(test::same(taken_values<char>(on, taken.data), bytes));
  CHECK(test::same(on.get(taken.validity), validity));
  CHECK_ERROR(cubby::take<TestType>(column, on.put({0, 300}), {}, on.stream),
              cubby::invalid_argument, "rows[1] is 300, but the column has 300 rows");
}

TEST_IN_BOTH_SPACES("take names the first row that is out of range") {
  const test::context<TestType> on;
  const auto numbers = on.put({7, 8, 9});
  cubby::any_column column{cubby::data_type::int32, numbers.data(), 3};
  column.name = "price";
  CHECK_ERROR(cubby::take<TestType>(numbers, on.put({0, -1, 3, -2}), 0, on.stream),
              cubby::invalid_argument, "cubby::take: rows[2] is 3, but the column has 3 rows");
  CHECK_ERROR(cubby::take<TestType>(column, on.template put<std::int64_t>({2, -2, 1LL << 40}), {},
                                    on.stream),
              cubby::invalid_argument, "rows[1] is -2, but price has 3 rows");
}
