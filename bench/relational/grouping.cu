// group_by and key_index, beside CUB's sort followed by a reduction or a search.
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <thrust/iterator/transform_iterator.h>

#include <cubby/relational.cuh>

#include "hash/keys.cuh"

namespace bench {

template <class Algorithm>
void run_cub(const Algorithm& algorithm) {
  const cubby::detail::call<cubby::device_space> call("bench", cubby::detail::any_device, stream());
  cubby::detail::run_cub(call, nullptr, algorithm);
}

template <class K>
buffer<K> grouped_keys(std::size_t rows, std::size_t groups, key_order order) {
  const key_source<K> source{order, groups};
  return generated<K>(rows, [=] __device__(std::size_t i) {
    return source(order == key_order::zipf ? i : mix(u64{i}) % groups);
  });
}

struct alignas(8) two_columns {
  int x;
  float y;
};

struct row_totals {
  long long x;
  double y;
  int greatest;
  int rows;

  __device__ row_totals operator+(const row_totals& other) const {
    return {x + other.x, y + other.y, max(greatest, other.greatest), rows + other.rows};
  }
};

struct as_totals {
  __host__ __device__ row_totals operator()(const two_columns& row) const {
    return {row.x, row.y, row.x, 1};
  }
};

/// The sort carries both columns, which are interleaved beforehand and off the clock.
template <class K>
double sort_and_reduce_ms(const buffer<K>& keys, const buffer<int>& x, const buffer<float>& y,
                          std::size_t groups) {
  const auto count = static_cast<int>(keys.size());
  const auto rows =
      generated<two_columns>(count, [x = x.data(), y = y.data()]
                             __device__(std::size_t i) { return two_columns{x[i], y[i]}; });
  buffer<K> sorted_keys(count, stream());
  buffer<two_columns> sorted_rows(count, stream());
  buffer<K> distinct(groups, stream());
  buffer<row_totals> totals(groups, stream());
  buffer<int> found(1, stream());
  const double time = event_ms(
      [&] {
        run_cub([&](void* scratch, std::size_t& bytes) {
          return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys.data(), sorted_keys.data(),
                                                 rows.data(), sorted_rows.data(), count, 0,
                                                 8 * sizeof(K), stream());
        });
        run_cub([&](void* scratch, std::size_t& bytes) {
          return cub::DeviceReduce::ReduceByKey(
              scratch, bytes, sorted_keys.data(), distinct.data(),
              thrust::make_transform_iterator(sorted_rows.data(), as_totals{}), totals.data(),
              found.data(), cubby::sum{}, count, stream());
        });
      },
      [] {}, 3);
  require(static_cast<std::size_t>(cubby::to_host(found, stream())[0]) == groups,
          "the number of groups");
  return time;
}

template <class T>
std::int64_t total_of(cubby::span<const T> numbers) {
  std::int64_t total = 0;
  for (const T number : cubby::to_host(numbers, stream())) total += number;
  return total;
}

template <class K>
results group_by_case(std::size_t rows, std::size_t groups, key_order order) {
  const auto keys = grouped_keys<K>(rows, groups, order);
  const auto x =
      generated<int>(rows, [] __device__(std::size_t i) { return static_cast<int>(i % 100); });
  const auto y = generated<float>(
      rows, [] __device__(std::size_t i) { return static_cast<float>(uniform(1, i)); });
  const auto run = [&](auto... option) {
    return cubby::group_by(keys,
                           cubby::aggregates(cubby::sum_of(x), cubby::mean_of(y), cubby::max_of(x),
                                             cubby::row_count{}),
                           option..., stream());
  };
  const auto result = run();
  require(total_of(result.template get<0>()) == static_cast<std::int64_t>(rows / 100 * 4950) &&
              total_of(result.template get<3>()) == static_cast<std::int64_t>(rows),
          "the aggregates");
  return {
      {"cubby", event_ms([&] { static_cast<void>(run()); })},
      {"reproducible", event_ms([&] { static_cast<void>(run(cubby::reproducible)); }, [] {}, 3)},
      {"peer", sort_and_reduce_ms(keys, x, y, result.size())},
      {"limit", copy_floor_ms(rows * (sizeof(K) + 8))}};
}

template <class K>
double sort_and_search_ms(const buffer<K>& keys, std::size_t distinct) {
  const auto count = static_cast<int>(keys.size());
  buffer<K> sorted(count, stream());
  buffer<K> unique(distinct, stream());
  buffer<int> ids(count, stream());
  buffer<int> found(1, stream());
  const auto search = [k = keys.data(), u = unique.data(),
                       size = static_cast<int>(distinct)] __device__(std::size_t i) {
    return cubby::detail::partition_point(0, size, [&, key = k[i]](int at) { return u[at] < key; });
  };
  const double time = event_ms(
      [&] {
        run_cub([&](void* scratch, std::size_t& bytes) {
          return cub::DeviceRadixSort::SortKeys(scratch, bytes, keys.data(), sorted.data(), count,
                                                0, 8 * sizeof(K), stream());
        });
        run_cub([&](void* scratch, std::size_t& bytes) {
          return cub::DeviceSelect::Unique(scratch, bytes, sorted.data(), unique.data(),
                                           found.data(), count, stream());
        });
        generate(ids, search);
      },
      [] {}, 3);
  require(static_cast<std::size_t>(cubby::to_host(found, stream())[0]) == distinct,
          "the number of keys");
  return time;
}

template <class K>
struct gather_keys {
  const K* by_id;
  const int* ids;
  __device__ K operator()(std::size_t i) const { return by_id[ids[i]]; }
};

/// The index is told the number of keys, except in "growing".
template <class K>
results key_index_case(std::size_t rows, std::size_t distinct, key_order order) {
  const auto keys = grouped_keys<K>(rows, distinct, order);
  buffer<int> ids(rows, stream());
  cubby::key_index<K> index(0, stream());
  const auto time = [&](std::size_t room, auto... option) {
    const double ms = event_ms([&] { index.insert(keys, ids, option..., stream()); },
                               [&] { index = cubby::key_index<K>(room, stream()); }, 3);
    require_equal(
        keys.data(),
        generated<K>(rows, gather_keys<K>{index.keys(stream()).data(), ids.data()}).data(), rows,
        "an id");
    return ms;
  };
  results times{{"cubby", time(distinct)},
                {"growing", time(0)},
                {"in_order", time(distinct, cubby::first_appearance)}};
  times["peer"] = sort_and_search_ms(keys, index.size(stream()));
  return times;
}

/// Words of 8 to 16 bytes, beside as many 8-byte keys.
results string_count_case(std::size_t rows, std::size_t distinct) {
  const auto numbers = grouped_keys<u64>(rows, distinct, key_order::random);
  auto offsets = generated<int>(rows + 1, [=, n = numbers.data()] __device__(std::size_t i) {
    return i < rows ? static_cast<int>(8 + n[i] % 9) : 0;
  });
  run_cub([&](void* scratch, std::size_t& bytes) {
    return cub::DeviceScan::ExclusiveSum(scratch, bytes, offsets.data(), offsets.data(), rows + 1,
                                         stream());
  });
  buffer<char> bytes(cubby::to_host(offsets.view().subspan(rows, 1), stream())[0], stream());
  for_each_index(
      rows, [n = numbers.data(), o = offsets.data(), b = bytes.data()] __device__(std::size_t i) {
        for (int at = 0; at < o[i + 1] - o[i]; ++at)
          b[o[i] + at] = static_cast<char>(n[i] >> (at % 8 * 8));
      });
  const auto count = [](const auto& keys) {
    return cubby::group_by(keys, cubby::aggregates(cubby::row_count{}), stream()).size();
  };
  require(count(cubby::strings(offsets, bytes)) == count(numbers), "the number of words");
  return {{"cubby", event_ms([&] { count(cubby::strings(offsets, bytes)); })},
          {"numbers", event_ms([&] { count(numbers); })}};
}

/// Where strings of one length differ. In one byte, they have up to 256 values.
enum class difference : std::uint8_t { everywhere, nowhere, middle_byte, last_byte };

/// `count` strings of `length` bytes, and then `shorts` distinct ones of `short_length`.
struct text_shape {
  static constexpr std::size_t short_length = 16;

  std::size_t count;
  std::size_t length;
  difference differs;
  std::size_t shorts;

  [[nodiscard]] __host__ __device__ std::size_t offset(std::size_t row) const {
    return row < count ? row * length : count * length + (row - count) * short_length;
  }

  [[nodiscard]] std::size_t distinct() const {
    const std::size_t values = differs == difference::everywhere ? count
                               : differs == difference::nowhere  ? 1
                                                                 : 256;
    return std::min(count, values) + shorts;
  }

  /// The byte at `at`.
  __device__ char operator()(std::size_t at) const {
    if (at >= count * length || differs == difference::everywhere)
      return static_cast<char>(mix(u64{at / 8}) >> (at % 8 * 8));
    const std::size_t place = at % length;
    const bool varies = differs != difference::nowhere &&
                        place == (differs == difference::middle_byte ? length / 2 : length - 1);
    return static_cast<char>(varies ? at / length : place);
  }
};

struct offset_in {
  text_shape shape;
  __device__ int operator()(std::size_t row) const { return static_cast<int>(shape.offset(row)); }
};

/// "cubby" is an insertion into a new index, and then its keys.
results text_times(const text_shape& shape) {
  const std::size_t rows = shape.count + shape.shorts;
  const auto offsets = generated<int>(rows + 1, offset_in{shape});
  const auto bytes = generated<char>(shape.offset(rows), shape);
  const auto column = cubby::strings(offsets, bytes);
  buffer<int> ids(rows, stream());
  cubby::key_index<cubby::string_key> index(0, stream());
  const auto factorize = [&] {
    index = cubby::key_index<cubby::string_key>(0, stream());
    index.insert(column, ids, cubby::first_appearance, stream());
    require(index.keys(stream()).size() == shape.distinct(), "the number of keys");
  };
  const auto join = [&] {
    const cubby::join_table<cubby::string_key> table(column, stream());
    require(table.semi_join(column, stream()).size() == rows, "the number of matches");
  };
  const auto group = [&] {
    require(cubby::group_by(column, cubby::aggregates(cubby::row_count{}), stream()).size() ==
                shape.distinct(),
            "the number of groups");
  };
  const auto time = [](const action& run) { return event_ms(run, [] {}, 3); };
  return {{"cubby", time(factorize)},
          {"lookup", time([&] { index.lookup(column, ids, stream()); })},
          {"join", time(join)},
          {"group_by", time(group)}};
}

/// The ordinary input has as many bytes of short strings.
void add_long_string_case(const std::string& name, const text_shape& shape) {
  add_case("strings_long/" + name, [=] {
    results times = text_times(shape);
    const std::size_t shorts = shape.offset(shape.count + shape.shorts) / text_shape::short_length;
    for (const auto& [call, ms] : text_times({0, 0, difference::nowhere, shorts}))
      times["ordinary_" + call] = ms;
    return times;
  });
}

void add_long_string_cases() {
  constexpr std::size_t total = 128 << 20;
  const std::pair<difference, const char*> kinds[] = {{difference::everywhere, "distinct"},
                                                      {difference::nowhere, "equal"},
                                                      {difference::middle_byte, "middle byte"},
                                                      {difference::last_byte, "last byte"}};
  for (const std::size_t length : {100, 4 << 10, 1 << 20, 8 << 20}) {
    for (const auto& [differs, name] : kinds)
      add_long_string_case(message(length, " bytes, ", name), {total / length, length, differs, 0});
  }
  add_long_string_case("one of 8 MB among a million",
                       {1, 8 << 20, difference::everywhere, 1'000'000});
  add_long_string_case("one of 4 KB among 10,000", {1, 4 << 10, difference::everywhere, 10'000});
}

template <class K>
void add_grouping_cases_for(std::initializer_list<std::size_t> group_counts) {
  constexpr std::size_t rows = 100'000'000;
  const std::string name = message(sizeof(K), "-byte keys, ");
  for (const std::size_t groups : group_counts) {
    add_case(message("group_by/", name, groups, " groups"),
             [=] { return group_by_case<K>(rows, groups, key_order::random); });
  }
  add_case("group_by/" + name + "Zipf",
           [] { return group_by_case<K>(rows, 1'000'000, key_order::zipf); });
  add_case("group_by/" + name + "10,000 rows, 100 groups",
           [] { return group_by_case<K>(10'000, 100, key_order::random); });
  for (const std::size_t distinct : {1, 1000, 10'000'000}) {
    add_case(message("key_index/", name, distinct, " distinct"),
             [=] { return key_index_case<K>(rows, distinct, key_order::random); });
  }
  add_case("key_index/" + name + "Zipf",
           [] { return key_index_case<K>(rows, 10'000'000, key_order::zipf); });
}

void add_scaled_grouping_cases() {
  constexpr std::size_t rows = 50'000'000;
  constexpr std::size_t distinct = 500'000;
  const auto keys_for = [](std::size_t factor) {
    return grouped_keys<u32>(factor * rows, factor * distinct, key_order::random);
  };
  add_scaling_case("group_by, 50 million rows, 100 a group", [=](std::size_t factor) {
    const auto keys = keys_for(factor);
    return event_ms([&] {
      require(cubby::group_by(keys, cubby::aggregates(cubby::row_count{}), stream()).size() ==
                  factor * distinct,
              "the number of groups");
    });
  });
  add_scaling_case("medians, 50 million rows, 100 a group", [=](std::size_t factor) {
    const auto keys = keys_for(factor);
    const cubby::any_column column{cubby::data_type::uint32, keys.data(), keys.size()};
    return event_ms([&] {
      require(
          cubby::group_by({column}, {{cubby::aggregate_kind::median, column}}, {}, stream()).size ==
              factor * distinct,
          "the number of groups");
    });
  });
  add_scaling_case("key_index, 50 million rows, 100 a key", [=](std::size_t factor) {
    const auto keys = keys_for(factor);
    buffer<int> ids(keys.size(), stream());
    return event_ms([&] {
      require(cubby::key_index<u32>(factor * distinct, stream()).insert(keys, ids, stream()) ==
                  factor * distinct,
              "the number of keys");
    });
  });
}

void add_grouping_cases() {
  add_scaled_grouping_cases();
  add_long_string_cases();
  add_grouping_cases_for<u32>(
      {1, 10, 100, 1000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000});
  add_grouping_cases_for<u64>({1000, 1'000'000, 10'000'000});
  for (const std::size_t distinct : {1000, 100'000, 1'000'000, 10'000'000}) {
    add_case(message("strings/", distinct, " distinct"),
             [=] { return string_count_case(50'000'000, distinct); });
  }
}

}  // namespace bench
