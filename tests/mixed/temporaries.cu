// Temporary owners as arguments of _async calls, in every part.
#include <array>

#include <cubby/embedding.cuh>
#include <cubby/hash_map.cuh>
#include <cubby/sparse/geam.cuh>
#include <cubby/sparse/spmv.cuh>

#include "support/test.cuh"

namespace {

template <class Space>
auto small_store(const test::context<Space>& on) {
  typename cubby::embedding_store<int, float, Space>::options options;
  options.width = 1;
  options.device_bytes = 1 << 20;
  cubby::embedding_store<int, float, Space> store(options, on.stream);
  store.insert(std::vector{1, 2, 3}, std::vector{10.0F, 20.0F, 30.0F}, on.stream);
  return store;
}

}  // namespace

TEST_IN_BOTH_SPACES("bags keep their temporary offsets and weights") {
  const test::context<TestType> on;
  const auto store = small_store(on);
  const std::vector kept{
      cubby::bags::ragged(on.put({0, 1, 3})).weighted(on.put({1.0F, 2.0F, 3.0F})),
      cubby::bags::ragged(std::array{0, 1, 3}).weighted(std::vector{1.0F, 2.0F, 3.0F}),
      cubby::bags::ragged(cubby::to_host(on.put({0, 1, 3}), on.stream))
          .weighted(on.put({1.0F, 2.0F, 3.0F}))};
  std::vector<cubby::buffer<int, TestType>> reusers(8);
  for (auto& each : reusers) each = on.filled(3, -1);
  const auto pinned_reuser = cubby::to_host(reusers[0], on.stream);
  for (const cubby::bags& grouping : kept) {
    std::vector<float> pooled(2);
    store.lookup_pooled(std::vector{1, 2, 3}, grouping, pooled, on.stream);
    CHECK(pooled == std::vector{10.0F, 130.0F});
  }
}

#ifdef __CUDACC__

namespace {

/// Queues calls whose arguments are all temporaries, made on another stream or in pinned memory.
class scenario {
 public:
  scenario() { refill(); }

  void refill() {
    for (auto& each : pinned_) each = cubby::to_host(other_.put({1, 2, 3}), other_.stream);
    for (auto& each : floats_) each = other_.put({1.0F, 2.0F, 3.0F});
    for (auto& each : matrices_) each = matrix::identity(3, other_.stream);
    offsets_ = other_.put({0, 1, 3});
  }

  void queue() {
    map_.insert_or_assign_async(std::move(pinned_[0]), std::move(floats_[0]), on.stream);
    map_.lookup_async(std::move(pinned_[1]), looked_up_, -1, on.stream);
    cubby::copy_async(std::move(floats_[1]), copied_, on.stream);
    cubby::spmv_async(2, std::move(matrices_[0]), std::move(floats_[2]), 0, product_, on.stream);
    cubby::geam_async(1, std::move(matrices_[1]), 2, transposed(std::move(matrices_[2])), sum_,
                      on.stream);
    store_.lookup_pooled_async(std::move(pinned_[2]), cubby::bags::ragged(std::move(offsets_)),
                               pooled_, on.stream);
  }

  /// Ends the arguments, and overwrites any memory that has come free.
  void reuse_memory() {
    for (auto& each : pinned_) each = {};
    for (auto& each : floats_) each = {};
    for (auto& each : matrices_) each = {};
    offsets_ = {};
    other_.wait();
    std::vector<cubby::buffer<int>> on_device(32);
    std::vector<cubby::host_buffer<int>> pinned(8);
    for (auto& each : on_device) each = other_.filled(4, 0);
    for (auto& each : pinned) each = cubby::to_host(on_device[0], other_.stream);
  }

  void check() const {
    CHECK(on.get(looked_up_) == std::vector{1.0F, 2.0F, 3.0F});
    CHECK(on.get(copied_) == std::vector{1.0F, 2.0F, 3.0F});
    CHECK(on.get(product_) == std::vector{2.0F, 4.0F, 6.0F});
    CHECK(on.get(sum_.wait(on.stream).values()) == std::vector{3.0F, 3.0F, 3.0F});
    CHECK(on.get(pooled_) == std::vector{10.0F, 50.0F});
  }

  const test::gpu on;

 private:
  using matrix = cubby::csr_matrix<float>;

  const test::gpu other_;
  cubby::host_buffer<int> pinned_[3];
  cubby::buffer<float> floats_[3];
  matrix matrices_[3];
  cubby::buffer<int> offsets_;

  cubby::gpu_hash_map<int, float> map_{8, on.stream};
  cubby::embedding_store<int, float> store_ = small_store(on);
  cubby::pending_csr<float> sum_{3, 3, 6, on.stream};
  cubby::buffer<float> looked_up_{3, on.stream}, copied_{3, on.stream}, product_{3, on.stream},
      pooled_{2, on.stream};
};

}  // namespace

TEST_CASE("temporaries live until their _async call has run", "[gate]") {
  scenario calls;
  calls.queue();
  calls.on.wait();
  calls.reuse_memory();  // Warms the pools, since pinning memory would wait for the gate.
  calls.refill();
  {
    const test::gate held(calls.on.stream);
    calls.queue();
    calls.reuse_memory();
    CHECK(held.holding());
  }
  calls.check();
}

TEST_CASE("temporaries of a captured call live as long as the graph") {
  scenario calls;
  const test::graph captured(calls.on.stream, [&] { calls.queue(); });
  calls.reuse_memory();
  captured.replay();
  calls.check();
}

#endif
