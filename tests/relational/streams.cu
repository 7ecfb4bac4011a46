#include "relational/helpers.cuh"
#include "support/streams.cuh"

#ifdef __CUDACC__
TEST_CASE("a key_index keeps the stream discipline", "[heavy]") {
  const test::gpu on = test::on_each_stream();
  cubby::key_index<int> index(100, on.stream);
  cubby::buffer<int> keys(50, on.stream);
  cubby::buffer<int> ids(50, on.stream);
  cubby::buffer<int> found(50, on.stream);
  cubby::buffer<std::size_t> size(1, on.stream);
  const auto queue = [&] {
    index.clear_async(on.stream);
    index.insert_async(keys, ids, on.stream);
    index.lookup_async(keys, found, on.stream);
    index.size_async(size, on.stream);
  };
  test::check_async(
      on, "insert and lookup", [&](int round) { test::count_from(on, 100 * round, keys); }, queue,
      [&](int round) {
        const auto by_id = on.get(index.keys(on.stream));
        CHECK(on.get(size)[0] == 50);
        CHECK(on.get(found) == on.get(ids));
        std::vector<int> back = on.get(ids);
        for (int& id : back) id = by_id.at(id);
        return test::same(back, test::sequence<int>(50, 100 * round));
      });
}

TEST_CASE("joins keep the stream discipline", "[heavy]") {
  const test::gpu on = test::on_each_stream();
  auto build = test::sequence<int>(100);
  build.push_back(GENERATE(100, 99));
  const cubby::join_table<int> table(on.put(build), on.stream);
  cubby::buffer<int> keys(10, on.stream);
  cubby::buffer<int> probe_rows(10, on.stream);
  cubby::buffer<int> build_rows(10, on.stream);
  cubby::buffer<std::size_t> needed(1, on.stream);
  const auto feed = [&](int round) { test::count_from(on, -round, keys); };
  const auto has_matches = [&](int round) {
    CHECK(on.get(needed)[0] == 10U - round);
    return test::same(on.get(probe_rows.view().subspan(0, 10 - round)),
                      test::sequence<int>(10 - round, round));
  };
  test::check_async(
      on, "inner", feed,
      [&] { table.inner_join_async(keys, probe_rows, build_rows, needed, on.stream); },
      has_matches);
  test::check_async(
      on, "semi", feed, [&] { table.semi_join_async(keys, probe_rows, needed, on.stream); },
      has_matches);
  test::check_async(
      on, "left", feed,
      [&] { table.left_join_async(keys, probe_rows, build_rows, needed, on.stream); },
      [&](int round) {
        std::vector<int> expected = test::sequence<int>(10, -round);
        for (int& row : expected) row = std::max(row, -1);
        return test::same(on.get(build_rows), expected);
      });
  test::check_async(
      on, "anti", feed, [&] { table.anti_join_async(keys, probe_rows, needed, on.stream); },
      [&](int round) {
        return test::same(on.get(probe_rows.view().subspan(0, on.get(needed)[0])),
                          test::sequence<int>(round));
      });
  test::check_async(
      on, "count", feed, [&] { table.count_async(keys, needed, on.stream); },
      [&](int round) { return test::equal(on.get(needed)[0], 10U - round); });
}

TEST_CASE("the plain relational calls refuse capture, and leave it valid") {
  const test::gpu on;
  const auto keys = on.put({1, 2});
  const cubby::join_table<int> table(keys, on.stream);
  const test::graph graph(on.stream, [&] {
    CHECK_THROWS_AS(table.inner_join(keys, on.stream), cubby::capture_error);
    CHECK_THROWS_AS(cubby::group_by(keys, cubby::aggregates(), on.stream), cubby::capture_error);
  });
  CHECK(graph.nodes() == 0);
}

TEST_CASE("set_stream rebinds the relational owners and results") {
  const test::gpu on;
  const test::string_keys<device_space> words(on, test::sequence<u32>(30));
  auto ids = on.filled(30, 0);
  using resource = cubby::resource_ptr<device_space>;
  test::check_set_stream([&](const resource& memory, cudaStream_t stream) {
    cubby::key_index<cubby::string_key> index(0, memory, stream);
    index.insert(words.columns(), ids, stream);
    return index;
  });
  test::check_set_stream([&](const resource& memory, cudaStream_t stream) {
    return cubby::join_table<cubby::string_key>(words.columns(), memory, stream);
  });
  test::check_set_stream([&](const resource& memory, cudaStream_t stream) {
    return cubby::join_table<int>(ids, memory, stream).inner_join(ids, stream);
  });
  test::check_set_stream([&](const resource& memory, cudaStream_t stream) {
    return cubby::group_by(cubby::to_device(ids, memory, stream),
                           cubby::aggregates(cubby::row_count{}), stream);
  });
}
#endif
