// Columns in host memory, in chunks, beside the same call on whole columns.
#include <cmath>

#include "relational/helpers.cuh"

namespace {

/// Columns of each layout, in host memory.
template <class Space>
struct host_table {
  using type = cubby::data_type;

  host_table(const test::context<Space>& on, const std::vector<u32>& numbers)
      : wholes(test::mapped(numbers, [](u32 n) { return static_cast<int>(n); })),
        reals(test::mapped(test::sequence<u32>(numbers.size()),
                           [](u32 row) { return row * 37 % 101 / 4.0; })),
        mask(test::mask_of(numbers, [](u32 n) { return n % 5 == 1; })),
        words(cpu, test::mapped(
                       numbers,
                       [](u32 n) { return n == 7 ? std::string(900, 'l') : test::word_for(n); })),
        resident(on.put(reals)) {}

  [[nodiscard]] cubby::any_column integers() const {
    return {type::int32, wholes.data(), wholes.size()};
  }
  [[nodiscard]] cubby::any_column values() const {
    return {type::float64, reals.data(), reals.size(), mask.data(), 5};
  }
  /// Its mask is on the host, and its data where the call runs.
  [[nodiscard]] cubby::any_column mixed() const {
    return {type::float64, resident.data(), reals.size(), mask.data(), 4};
  }
  [[nodiscard]] cubby::any_column strings() const {
    return {type::string, words.bytes.data(),   wholes.size(),     mask.data(), 5,
            {},           words.offsets.data(), words.bytes.size()};
  }

  test::context<host_space> cpu;
  std::vector<int> wholes;
  std::vector<double> reals;
  std::vector<u8> mask;
  test::string_buffers<int, host_space> words;
  cubby::buffer<double, Space> resident;
};

template <class Space>
void check_same_columns(const test::context<Space>& on,
                        const std::vector<cubby::any_buffer<Space>>& actual,
                        const std::vector<cubby::any_buffer<host_space>>& expected) {
  const test::context<host_space> cpu;
  const auto bytes = [](const auto& where, const auto& array) {
    const auto copy = where.get(array);
    return std::string(reinterpret_cast<const char*>(copy.data()), copy.size());
  };
  REQUIRE(actual.size() == expected.size());
  for (std::size_t k = 0; k < actual.size(); ++k) {
    CAPTURE(k);
    REQUIRE(actual[k].size == expected[k].size);
    CHECK(bytes(on, actual[k].offsets) == bytes(cpu, expected[k].offsets));
    CHECK(bytes(on, actual[k].validity) == bytes(cpu, expected[k].validity));
    if (actual[k].type != cubby::data_type::float64) {
      CHECK(bytes(on, actual[k].data) == bytes(cpu, expected[k].data));
      continue;
    }
    const auto reals = [](const std::string& data) {
      std::vector<double> numbers(data.size() / sizeof(double));
      std::copy(data.begin(), data.end(), reinterpret_cast<char*>(numbers.data()));
      for (double& number : numbers) number = std::isnan(number) ? -1 : number;
      return numbers;
    };
    CHECK(test::near(reals(bytes(on, actual[k].data)), reals(bytes(cpu, expected[k].data)), 1e-12));
  }
}

}  // namespace

TEST_IN_BOTH_SPACES("a group-by of host columns gives the same in chunks") {
  using kind = cubby::aggregate_kind;
  const test::context<TestType> on;
  const auto spread = GENERATE(test::spread::even, test::spread::sorted, test::spread::unique);
  const host_table<TestType> table(on, test::random_numbers(test::rounds(3001), 400, spread, 1));
  const std::size_t chunk_bytes = GENERATE(3000, 1 << 20);
  for (int shape = 0; shape < 4; ++shape) {
    CAPTURE(spread, chunk_bytes, shape);
    std::vector keys{shape == 0 ? table.integers() : table.strings()};
    if (shape == 3) keys.push_back(table.values());
    std::vector<cubby::any_aggregate> wanted{{kind::last, table.strings()}};
    for (int each = 0; each < 16; ++each)
      wanted.push_back({static_cast<kind>(each), table.values()});
    wanted.insert(wanted.end(), {{kind::variance, table.integers()}, {kind::first, table.mixed()}});
    const cubby::group_by_options options{true, false, shape == 2};
    const auto found = cubby::detail::relational::group_any_rows<TestType, int>(
        keys, wanted, options, nullptr, on.stream, chunk_bytes);
    wanted.back().column.data = table.reals.data();
    const auto expected = cubby::group_by<host_space>(keys, wanted, options);
    CHECK(found.size == expected.size);
    check_same_columns(on, found.keys, expected.keys);
    check_same_columns(on, found.results, expected.results);
  }
}

HEAVY_TEST_IN_BOTH_SPACES("chunks agree though an outlier makes the codes of one of them wider") {
  const test::context<TestType> on;
  const u32 rows = 3 * cubby::detail::relational::min_sampled_rows<TestType> + 24;
  const auto low = test::mapped(test::sequence<u32>(rows), [](u32 n) { return u64{n % 8}; });
  std::vector<u64> high(rows);
  const u32 outlier = GENERATE_COPY(0U, rows - 8);
  high[outlier] = u64{1} << 40;
  const auto groups = cubby::detail::relational::group_any_rows<TestType, int>(
      {{cubby::data_type::uint64, low.data(), rows}, {cubby::data_type::uint64, high.data(), rows}},
      {{cubby::aggregate_kind::row_count}}, {}, nullptr, on.stream, std::size_t{rows} * 7);
  std::vector<u64> expected(9, rows / 8);
  expected[0] = 1;
  expected[1] -= 1;
  CHECK(test::sorted(on.get(cubby::span<const u64, TestType>(
            reinterpret_cast<const u64*>(groups.results[0].data.data()), groups.size))) ==
        expected);
}

TEST_IN_BOTH_SPACES("a join of host columns gives the same in chunks, whichever side is larger") {
  namespace inside = cubby::detail::relational;
  const test::context<TestType> on;
  const test::context<host_space> cpu;
  const host_table<TestType> large(
      on, test::random_numbers(test::rounds(4003), 900, test::spread::even, 2));
  const host_table<TestType> small(
      on, test::random_numbers(GENERATE(0, 150), 1200, test::spread::even, 3));
  const bool of_strings = GENERATE(false, true);
  std::vector left{of_strings ? large.strings() : large.integers()};
  std::vector right{of_strings ? small.strings() : small.integers()};
  if (GENERATE(false, true)) left.swap(right);
  for (int each = 0; each < 6; ++each) {
    CAPTURE(of_strings, left[0].size, each);
    const auto kind = static_cast<cubby::join_kind>(each);
    const auto found = inside::join_any_rows<TestType, int>({left, "left"}, {right, "right"}, kind,
                                                            nullptr, on.stream, 2000);
    const auto expected = cubby::join<host_space>(left, right, kind);
    CHECK(test::same(on.get(found.probe_rows()), cpu.get(expected.probe_rows())));
    CHECK(test::same(on.get(found.build_rows()), cpu.get(expected.build_rows())));
  }
  auto flags = on.template filled<u8>(left[0].size, 9);
  std::vector<u8> expected(flags.size());
  inside::flag_any_rows<TestType, int>({left, "keys"}, {right, "wanted"}, flags, nullptr, on.stream,
                                       2000);
  cubby::isin<host_space>(left, right, expected);
  CHECK(test::same(on.get(flags), expected));
}

#ifdef __CUDACC__
TEST_CASE("a table that is larger than the device's memory is grouped and joined", "[heavy]") {
  const test::gpu on;
  const auto memory = test::watch<device_space>();
  const auto keys =
      test::mapped(test::sequence<u32>(48'000'000), [](u32 row) { return row % 1000; });
  const std::vector<cubby::any_column> columns{
      {cubby::data_type::uint32, keys.data(), keys.size()}};
  const std::size_t chunk_bytes = 5 << 20;
  const auto groups = cubby::detail::relational::group_any_rows<device_space, int>(
      columns, {{cubby::aggregate_kind::row_count}}, {true}, memory, on.stream, chunk_bytes);
  const cubby::span<const std::int64_t> counts(
      reinterpret_cast<const std::int64_t*>(groups.results[0].data.data()), groups.size);
  CHECK(on.get(counts) == std::vector<std::int64_t>(1000, 48'000));
  const std::vector<cubby::any_column> few{{cubby::data_type::uint32, keys.data() + 5, 2}};
  const auto pairs = cubby::detail::relational::join_any_rows<device_space, int>(
      {few, "left"}, {columns, "right"}, cubby::join_kind::inner, memory, on.stream, chunk_bytes);
  CHECK(test::same(on.get(pairs.build_rows()), test::mapped(test::sequence<u32>(96'000), [](u32 i) {
                     return static_cast<int>(5 + i / 48'000 + i % 48'000 * 1000);
                   })));
  CHECK(memory->peak_bytes < keys.size() * sizeof(u32));
}
#endif
