#include "support/allocation.cuh"

namespace {

template <class Space>
struct two_buffers {
  explicit two_buffers(const test::context<Space>& on) : on(on) {}
  [[nodiscard]] auto contents() const {
    return std::tuple(on.get(source), on.get(copy), on.get(on_host));
  }

  const test::context<Space>& on;
  cubby::buffer<int, Space> source = on.put({1, 2, 3});
  cubby::buffer<int, Space> copy = on.put({4});
  cubby::host_buffer<int> on_host;
};

}  // namespace

HEAVY_TEST_IN_BOTH_SPACES("buffers and copies survive each failed allocation") {
  const test::allocation_check<TestType, two_buffers<TestType>> check;
  check("buffer", [](auto& s) { cubby::buffer<int, TestType>(9, s.on.stream); });
  check("copy_to", [](auto& s) { s.copy = cubby::copy_to<TestType>(s.source, s.on.stream); });
  check("to_host", [](auto& s) { s.on_host = cubby::to_host(s.source, s.on.stream); });
  check("to_host_async",
        [](auto& s) { s.on_host = cubby::to_host_async(s.source, s.on.stream).get(); });
}
