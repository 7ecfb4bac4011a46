#include <thread>

#include "cubby.h"
#include "support/test.cuh"

using namespace test;

namespace {

template <class Space>
constexpr cubby_space space_of = cubby::detail::is_device<Space> ? CUBBY_DEVICE : CUBBY_HOST;

void check_refused(cubby_status status, const char* text,
                   cubby_status expected = CUBBY_INVALID_ARGUMENT) {
  CHECK(status == expected);
  CHECK_THAT(cubby_last_error(), Catch::Matchers::ContainsSubstring(text));
}

template <class K, class V, class Space>
void check_map(const context<Space>& on) {
  cubby_map_config config;
  cubby_map_config_defaults(&config);
  config.space = space_of<Space>;
  config.key_bytes = sizeof(K);
  config.value_bytes = sizeof(V);
  cubby_map* map = nullptr;
  REQUIRE(cubby_map_create(&config, &map) == CUBBY_OK);

  const auto keys = on.template put<K>({0, -1, 7, 7});
  auto values = on.template put<V>({1, 2, 3, 4});
  auto found = on.template filled<u8>(4);
  const V missing = -9;
  size_t count = 0;
  CHECK(cubby_map_insert(map, keys.data(), values.data() + 1, 2, &count, on.stream) == CUBBY_OK);
  CHECK(count == 2);
  CHECK(cubby_map_insert_or_assign(map, keys.data(), values.data(), 4, nullptr, on.stream) ==
        CUBBY_OK);
  CHECK(cubby_map_erase(map, keys.data(), 1, &count, on.stream) == CUBBY_OK);
  CHECK(count == 1);
  CHECK(cubby_map_lookup(map, keys.data(), 4, values.data(), found.data(), &missing, on.stream) ==
        CUBBY_OK);
  CHECK(on.get(values) == std::vector<V>{-9, 2, 4, 4});
  CHECK(on.get(found) == std::vector<u8>{0, 1, 1, 1});

  check_refused(cubby_map_insert(map, nullptr, values.data(), 1, nullptr, on.stream),
                "keys is null");
  check_refused(cubby_map_erase(map, found.data() + 1, 1, nullptr, on.stream),
                "keys is misaligned");
  check_refused(cubby_map_erase(map, keys.data(), SIZE_MAX, nullptr, on.stream), "cannot have");
  check_refused(cubby_map_lookup(map, keys.data(), 4, values.data(), nullptr, nullptr, on.stream),
                "missing is null");
  CHECK(cubby_map_insert(map, nullptr, nullptr, 0, nullptr, on.stream) == CUBBY_OK);
  CHECK(cubby_map_size(map, &count, on.stream) == CUBBY_OK);
  CHECK(count == 2);
  CHECK(cubby_map_clear(map, on.stream) == CUBBY_OK);
  CHECK(cubby_map_lookup(map, keys.data(), 4, values.data(), nullptr, &missing, on.stream) ==
        CUBBY_OK);
  CHECK(on.get(values) == std::vector<V>(4, -9));
  cubby_map_destroy(map);
}

}  // namespace

TEST_IN_BOTH_SPACES("the C hash map works for each width of key and value") {
  const context<TestType> on;
  check_map<int32_t, float>(on);
  check_map<int32_t, double>(on);
  check_map<int64_t, int32_t>(on);
  check_map<int64_t, int64_t>(on);
}

TEST_IN_BOTH_SPACES("the C geam adds one- and zero-based matrices") {
  const context<TestType> on;
  const auto offsets = on.put({1, 3, 3}), columns = on.put({1, 2});
  const auto diagonal = on.put({0, 1, 2});
  const auto values = on.put({1.0, 2.0});
  const cubby_csr a{space_of<TestType>, CUBBY_FLOAT64, 1, 2, 2, 2, offsets.data(),
                    columns.data(),     values.data()};
  cubby_csr b{space_of<TestType>, CUBBY_FLOAT64, 0, 2, 2, 2, diagonal.data(),
              diagonal.data(),    values.data()};
  cubby_matrix* sum = nullptr;
  REQUIRE(cubby_geam(10, &a, -1, &b, &sum, on.stream) == CUBBY_OK);
  cubby_csr view;
  REQUIRE(cubby_matrix_view(sum, &view) == CUBBY_OK);
  using indices = cubby::span<const int, TestType>;
  CHECK(on.get(indices(view.row_offsets, view.rows + 1)) == std::vector{0, 2, 3});
  CHECK(on.get(indices(view.column_indices, view.nnz)) == std::vector{0, 1, 1});
  CHECK(on.get(cubby::span<const double, TestType>(static_cast<const double*>(view.values),
                                                   view.nnz)) == std::vector{9.0, 20.0, -2.0});
  cubby_matrix_destroy(sum);

  const auto refused = [&](const char* text) {
    check_refused(cubby_geam(1, &a, 1, &b, &sum, on.stream), text);
    CHECK(sum == nullptr);
  };
  b.column_indices = nullptr;
  refused("column_indices is null");
  b.index_base = 2;
  refused("index_base must be 0 or 1");
  b.type = CUBBY_FLOAT32;
  refused("differ in space or type");
  const auto unsorted = on.put({2, 1});
  b = a;
  b.column_indices = unsorted.data();
  refused("has column 1 after column 2");
  const auto outside = on.put({1, 3});
  b.column_indices = outside.data();
  refused("has column 3, but the matrix has 2 columns");
}

TEST_IN_BOTH_SPACES("the C store writes, looks up and checks the width") {
  const context<TestType> on;
  cubby_store_config config;
  cubby_store_config_defaults(&config);
  config.space = space_of<TestType>;
  cubby_store* store = nullptr;
  check_refused(cubby_store_create(&config, &store), "width must be from 1");
  const float default_row[] = {-1, -2};
  config.width = 2;
  config.device_bytes = 1 << 20;
  config.default_row = default_row;
  REQUIRE(cubby_store_create(&config, &store) == CUBBY_OK);

  const int64_t keys[] = {5, -6, 7};
  std::vector<float> rows{1, 2, 3, 4, 5, 6};
  std::vector<u8> found(3);
  CHECK(cubby_store_insert(store, keys, 2, rows.data(), 2, on.stream) == CUBBY_OK);
  CHECK(cubby_store_update(store, keys + 1, 2, rows.data(), 2, on.stream) == CUBBY_OK);
  CHECK(cubby_store_accumulate(store, keys, 3, rows.data(), 2, on.stream) == CUBBY_OK);
  CHECK(cubby_store_erase(store, keys, 1, on.stream) == CUBBY_OK);
  check_refused(cubby_store_insert(store, keys, 2, rows.data(), 3, on.stream),
                "the store's width is 2");
  check_refused(cubby_store_lookup(store, keys, 1, nullptr, 2, nullptr, nullptr, on.stream),
                "rows is null");
  CHECK(cubby_store_lookup(store, keys, 3, rows.data(), 2, found.data(), nullptr, on.stream) ==
        CUBBY_OK);
  CHECK(rows == std::vector<float>{-1, -2, 4, 6, -1, -2});
  CHECK(found == std::vector<u8>{0, 1, 0});

  size_t size = 9;
  CHECK(cubby_store_clear(store, on.stream) == CUBBY_OK);
  CHECK(cubby_store_size(store, &size) == CUBBY_OK);
  CHECK(size == 0);
  cubby_store_destroy(store);
}

TEST_CASE("null handles and wrong configurations give a status") {
  CHECK(cubby_version() == CUBBY_VERSION);
  cubby_map_config_defaults(nullptr);
  cubby_map_destroy(nullptr);
  cubby_matrix_destroy(nullptr);
  cubby_store_destroy(nullptr);
  size_t size = 0;
  cubby_csr view{};
  cubby_matrix* sum = nullptr;
  check_refused(cubby_map_size(nullptr, &size, nullptr), "map is null");
  check_refused(cubby_store_prefetch(nullptr, nullptr, 0, nullptr), "store is null");
  check_refused(cubby_matrix_view(nullptr, &view), "matrix is null");
  check_refused(cubby_geam(1, &view, 1, nullptr, &sum, nullptr), "b is null");

  cubby_map_config config{};
  cubby_map* map = nullptr;
  check_refused(cubby_map_create(nullptr, &map), "config is null");
  check_refused(cubby_map_create(&config, nullptr), "map is null");
  check_refused(cubby_map_create(&config, &map), "_defaults function");
  cubby_map_config_defaults(&config);
  if (cubby_device_available() == 0)
    check_refused(cubby_map_create(&config, &map), "no usable GPU", CUBBY_NO_DEVICE);
  config.space = 7;
  check_refused(cubby_map_create(&config, &map), "7 is not a cubby_space");
  config.space = CUBBY_HOST;
  config.expected_entries = size_t{1} << 60;
  check_refused(cubby_map_create(&config, &map), "limit", CUBBY_OUT_OF_MEMORY);
  config.key_bytes = 3;
  check_refused(cubby_map_create(&config, &map), "key_bytes must be 4 or 8, not 3");
  CHECK(map == nullptr);

  std::string elsewhere = "?";
  std::thread([&] { elsewhere = cubby_last_error(); }).join();
  CHECK(elsewhere.empty());
}
