#include "embedding/helpers.cuh"
#include "support/huge.cuh"

TEST_CASE("a step and a lookup of more than 2^32 elements") {
  const test::gpu on;
  test::skip_without_device_memory(25);
  constexpr std::size_t width = 1024;
  constexpr std::size_t repeats = test::past_32_bits / width / 251 + 1;
  auto options = test::store_options<test::float_store<device_space>>(width, 512);
  options.optimizer = cubby::embedding_optimizer::sgd();
  test::float_store<device_space> store(options, on.stream);
  std::vector<float> start(251 * width);
  for (std::size_t i = 0; i < start.size(); ++i) {
    const std::size_t key = i / width;
    start[i] = static_cast<float>(key);
  }
  store.insert(test::sequence<test::i64>(251), start, on.stream);
  store.prefetch(test::sequence<test::i64>(251), on.stream);

  const auto keys = test::cycling<test::i64>(on, 251 * repeats, 251);
  cubby::buffer<float> rows(keys.size() * width, on.stream);
  store.lookup(keys, rows, on.stream);
  CHECK(test::failures(on, rows.size(), test::cycles<float>{rows.data(), 251, 0, width}) == 0);

  cubby::buffer<float> bags(repeats * width, on.stream);
  store.lookup_pooled(keys, cubby::bags::fixed(251), bags, on.stream);
  CHECK(test::failures(on, bags.size(), test::cycles<float>{bags.data(), 1, 251 * 250 / 2}) == 0);

  // Each key's gradient is its row, so every sum is a whole number that a float holds.
  store.apply_gradients(keys, rows, 1, on.stream);
  std::vector<float> stepped(start.size());
  store.lookup(test::sequence<test::i64>(251), stepped, on.stream);
  for (float& element : start) element -= element * static_cast<float>(repeats);
  CHECK(test::same(stepped, start));
}
