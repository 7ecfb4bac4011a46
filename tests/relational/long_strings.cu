// Strings that many threads read, in every call that takes keys, against the standard library.
#include <cstring>

#include "relational/helpers.cuh"

namespace {

using texts = std::vector<std::string>;
constexpr std::size_t piece_bytes = cubby::detail::relational::string_piece_bytes;

/// Strings of a few sizes around the multiples of a piece, which differ in one byte or not at all.
texts random_texts(std::size_t rows, u32 seed) {
  std::mt19937 random(seed);
  const std::size_t sizes[] = {
      0, 7, 21, 100, piece_bytes, piece_bytes + 1, 2 * piece_bytes - 1, 2 * piece_bytes, 4099};
  texts out(rows);
  for (std::string& text : out) {
    const std::size_t size = sizes[random() % std::size(sizes)];
    for (std::size_t i = 0; i < size; ++i) text += static_cast<char>(i * i % 251);
    const std::size_t places[] = {0, 5, size / 2, size - 1, random() % (size + 1), size};
    if (const std::size_t place = places[random() % std::size(places)]; place < size)
      text[place] = static_cast<char>(~text[place]);
  }
  return out;
}

/// Another string with the same digest, in which two words trade their terms of the sum.
std::string colliding_text(std::string text, std::size_t first, std::size_t second) {
  const std::uint64_t shift = (second - first) * 0x9e3779b97f4a7c15ULL;
  std::uint64_t a = 0;
  std::uint64_t b = 0;
  std::memcpy(&a, &text[first], 8);
  std::memcpy(&b, &text[second], 8);
  a -= shift;
  b += shift;
  std::memcpy(&text[first], &b, 8);
  std::memcpy(&text[second], &a, 8);
  return text;
}

cubby::string_key key_of_text(const std::string& text) {
  return {text.data(), static_cast<u32>(text.size())};
}

template <class Key>
struct id_oracle {
  std::vector<int> insert(const std::vector<Key>& rows) {
    for (const Key& row : rows) {
      if (ids.emplace(row, static_cast<int>(keys.size())).second) keys.push_back(row);
    }
    return lookup(rows);
  }

  [[nodiscard]] std::vector<int> lookup(const std::vector<Key>& rows) const {
    std::vector<int> found(rows.size(), -1);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (const auto entry = ids.find(rows[i]); entry != ids.end()) found[i] = entry->second;
    }
    return found;
  }

  std::map<Key, int> ids;
  std::vector<Key> keys;
};

template <class Space>
void check_text_index(const test::context<Space>& on, const texts& first, const texts& second) {
  cubby::key_index<cubby::string_key, Space> index(0, on.stream);
  id_oracle<std::string> oracle;
  for (const texts& rows : {first, second, first}) {
    const test::string_buffers<int, Space> column(on, rows);
    auto ids = on.filled(rows.size(), -2);
    index.lookup(column.column(), ids, on.stream);
    CHECK(test::same(on.get(ids), oracle.lookup(rows)));
    ids = on.filled(rows.size(), -2);
    index.lookup_async(column.column(), ids, on.stream);
    CHECK(test::same(on.get(ids), oracle.lookup(rows)));
    index.insert(column.column(), ids, cubby::first_appearance, on.stream);
    CHECK(test::same(on.get(ids), oracle.insert(rows)));
  }
  CHECK((test::words_in(on, index.keys(on.stream).keys()) == oracle.keys));
}

template <class Space>
void check_text_join(const test::context<Space>& on, const texts& build, const texts& probe) {
  std::vector<int> probe_rows;
  std::vector<int> build_rows;
  for (std::size_t i = 0; i < probe.size(); ++i) {
    for (std::size_t k = 0; k < build.size(); ++k) {
      if (probe[i] != build[k]) continue;
      probe_rows.push_back(static_cast<int>(i));
      build_rows.push_back(static_cast<int>(k));
    }
  }
  const cubby::join_table<cubby::string_key, Space> table(
      test::string_buffers<std::int64_t, Space>(on, build).column(), on.stream);
  const test::string_buffers<int, Space> column(on, probe);
  const auto pairs = table.inner_join(column.column(), on.stream);
  CHECK(test::same(on.get(pairs.probe_rows()), probe_rows));
  CHECK(test::same(on.get(pairs.build_rows()), build_rows));
  auto count = on.template filled<std::size_t>(1);
  table.count_async(column.column(), count, on.stream);
  CHECK(on.get(count)[0] == probe_rows.size());

  const test::string_buffers<int, Space> right(on, build);
  const auto described = [](const test::string_buffers<int, Space>& side) {
    cubby::any_column any{cubby::data_type::string, side.bytes.data(), side.offsets.size() - 1};
    any.offsets = side.offsets.data();
    any.bytes = side.bytes.size();
    return std::vector{any};
  };
  const auto joined =
      cubby::join<Space>(described(column), described(right), cubby::join_kind::inner, on.stream);
  CHECK(test::same(on.get(joined.probe_rows()), probe_rows));
  CHECK(test::same(on.get(joined.build_rows()), build_rows));
}

template <class Space>
void check_text_groups(const test::context<Space>& on, const texts& rows) {
  const test::string_buffers<int, Space> column(on, rows);
  const auto groups = cubby::group_by<Space>(
      column.column(), cubby::aggregates(cubby::group_of_row{}), cubby::reproducible, on.stream);
  id_oracle<std::string> oracle;
  CHECK(test::same(on.get(groups.template get<0>()), oracle.insert(rows)));
  CHECK((test::words_in(on, groups.keys()) == oracle.keys));
}

template <class Space>
void check_texts(const test::context<Space>& on, const texts& first, const texts& second) {
  check_text_index(on, first, second);
  check_text_join(on, first, second);
  check_text_groups(on, first);
}

template <class Space>
struct find_text {
  cubby::const_key_index_view<cubby::string_key, Space> index;
  const int* offsets;
  const char* bytes;
  int* ids;

  CUBBY_HD void operator()(std::size_t i) const {
    ids[i] = index.find({bytes + offsets[i], static_cast<u32>(offsets[i + 1] - offsets[i])});
  }
};

}  // namespace

TEST_IN_BOTH_SPACES("long strings that differ in one byte are told apart") {
  const test::context<TestType> on;
  const u32 seed = GENERATE(1, 2, 3);
  check_texts(on, random_texts(std::size_t{100} * seed, seed), random_texts(200, seed + 10));
}

TEST_IN_BOTH_SPACES("strings of megabytes are keys like any others") {
  const test::context<TestType> on;
  const std::string same(1 << 20, 'x');
  std::string middle = same;
  middle[middle.size() / 2] = 'y';
  check_texts(on, {"a", same, middle, "", same}, {same + 'x', middle, "a", same.substr(1) + 'y'});
}

TEST_IN_BOTH_SPACES("a long string matches nothing in a table of short ones, until it is added") {
  const test::context<TestType> on;
  const std::string longest_short(piece_bytes, 'x');
  check_texts(on, {"a", longest_short}, {longest_short + 'x', longest_short, "a"});
}

TEST_IN_BOTH_SPACES("long strings with one hash stay apart") {
  const test::context<TestType> on;
  const std::string a(2000, 'x');
  const std::string b = colliding_text(a, 16, 1000);
  const std::string c = colliding_text(a, 1984, 1992);
  const cubby::hash<cubby::string_key> hash;
  REQUIRE(hash(key_of_text(a)) == hash(key_of_text(b)));
  REQUIRE(hash(key_of_text(a)) == hash(key_of_text(c)));
  check_texts(on, {a, b, b, a, b}, {c, b, a, c});
}

TEST_IN_BOTH_SPACES("a key may have several long strings, and nulls") {
  const test::context<TestType> on;
  using row = std::tuple<std::string, int, std::string>;
  cubby::key_index<cubby::composite_key<cubby::string_key, int, cubby::string_key>, TestType> index(
      0, on.stream);
  id_oracle<row> oracle;
  const texts choices = random_texts(12, 4);
  for (const u32 seed : {1, 2}) {
    const auto numbers = test::random_numbers(400, 288, test::spread::even, seed);
    const auto is_null = [](u32 n) { return n % 7 == 0; };
    const auto left = [&](u32 n) { return choices[n % 12]; };
    const auto middle = [](u32 n) { return static_cast<int>(n / 144); };
    const auto right = [&](u32 n) { return choices[n / 12 % 12]; };
    const test::string_buffers<int, TestType> lefts(on, test::mapped(numbers, left));
    const test::string_buffers<std::int64_t, TestType> rights(on, test::mapped(numbers, right));
    auto ids = on.filled(numbers.size(), -2);
    index.insert(cubby::key_columns(
                     cubby::nullable(lefts.column(), on.put(test::mask_of(numbers, is_null)), 5),
                     on.put(test::mapped(numbers, middle)), rights.column()),
                 ids, cubby::first_appearance, on.stream);
    CHECK(test::same(on.get(ids), test::mapped(numbers, [&](u32 n) {
                       return is_null(n) ? -1 : oracle.insert({{left(n), middle(n), right(n)}})[0];
                     })));
  }
  const auto keys = index.keys(on.stream);
  const texts lefts = test::words_in(on, keys.template keys<0>());
  const auto middles = on.get(keys.template keys<1>());
  const texts rights = test::words_in(on, keys.template keys<2>());
  std::vector<row> rows(lefts.size());
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = {lefts[i], middles[i], rights[i]};
  CHECK((rows == oracle.keys));
}

TEST_IN_BOTH_SPACES("keys that the user makes of long strings match those of a column") {
  const test::context<TestType> on;
  const texts rows = random_texts(60, 5);
  const test::string_buffers<int, TestType> column(on, rows);
  const auto expected = id_oracle<std::string>().insert(rows);
  cubby::key_index<cubby::string_key, TestType> index(0, on.stream);
  auto ids = on.filled(rows.size(), -2);
  index.insert(column.column(), ids, cubby::first_appearance, on.stream);
  ids = on.filled(rows.size(), -2);
  on.for_each_index(rows.size(), find_text<TestType>{index.const_view(), column.offsets.data(),
                                                     column.bytes.data(), ids.data()});
  CHECK(test::same(on.get(ids), expected));
}

TEST_CASE("an index of the user's own string keys finds a column's long strings") {
  const test::context<host_space> on;
  const texts rows = random_texts(60, 6);
  std::vector<cubby::string_key> keys(rows.size());
  std::transform(rows.begin(), rows.end(), keys.begin(), key_of_text);
  cubby::key_index<cubby::string_key, host_space> index(0);
  std::vector<int> ids(rows.size());
  index.insert(keys, ids, cubby::first_appearance);
  index.lookup(test::string_buffers<int, host_space>(on, rows).column(), ids);
  CHECK(test::same(ids, id_oracle<std::string>().insert(rows)));
}

TEST_IN_BOTH_SPACES("an async lookup finds the long strings between bad offsets") {
  const test::context<TestType> on;
  const auto bytes = on.filled(3000, 'x');
  cubby::key_index<cubby::string_key, TestType> index(0, on.stream);
  auto ids = on.filled(5, -2);
  index.insert(cubby::strings(on.put({0, 1000, 1000, 1000, 1000, 3000}), bytes), ids,
               cubby::first_appearance, on.stream);
  const auto overlapping = on.put({0, 1000, 1, 2001, 1 << 30, 3000});
  index.lookup_async(cubby::strings(overlapping, bytes), ids, on.stream);
  CHECK(on.get(ids) == std::vector{0, -1, 2, -1, -1});
  CHECK_ERROR(index.size(on.stream), cubby::invalid_argument, "matched nothing for string 1");
}

#ifdef __CUDACC__
TEST_CASE("a captured lookup finds long strings, also those inserted later") {
  const test::gpu on;
  const texts rows = random_texts(60, 7);
  const test::string_buffers<int, device_space> column(on, rows);
  const auto expected = id_oracle<std::string>().insert(rows);
  cubby::key_index<cubby::string_key> index(1000, on.stream);
  auto ids = on.filled(rows.size(), -2);
  auto early_ids = on.filled(rows.size(), -2);
  auto late_ids = on.filled(rows.size(), -2);
  const test::graph early(on.stream,
                          [&] { index.lookup_async(column.column(), early_ids, on.stream); });
  index.insert(column.column(), ids, cubby::first_appearance, on.stream);
  const test::graph late(on.stream,
                         [&] { index.lookup_async(column.column(), late_ids, on.stream); });
  early.replay();
  late.replay();
  CHECK(test::same(on.get(early_ids), expected));
  CHECK(test::same(on.get(late_ids), expected));
}
#endif
