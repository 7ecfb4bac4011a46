#include <cubby/model/solve.cuh>

#include "support/huge.cuh"

/// Every state stays at the member's input.
template <class T>
struct at_rest {
  using value_type = T;
  static constexpr u32 states = 4;

  static constexpr CUBBY_HD void get_dims(u32* size, u32* inputs, u32* outputs, u32* data,
                                          u32* stops, u32* has_mass) {
    *size = states;
    *inputs = *data = 1;
    *outputs = *stops = *has_mass = 0;
  }
  static CUBBY_HD void set_inputs(const T* p, T* data) { data[0] = p[0]; }
  static CUBBY_HD void set_u0(T* u, T* data, u32, u32) {
    for (u32 i = 0; i < states; ++i) u[i] = data[0];
  }
  static CUBBY_HD void rhs(T, const T*, T*, T* f, u32, u32) {
    for (u32 i = 0; i < states; ++i) f[i] = 0;
  }
};

struct is_near_input {
  const float* outputs;
  u64 per_member;
  __device__ bool operator()(std::size_t i) const {
    return fabsf(outputs[i] - static_cast<float>(i / per_member % 251)) < 0.01F;
  }
};

TEST_CASE("a solution of more than 2^32 outputs") {
  const test::gpu on;
  test::skip_without_device_memory(20);
  constexpr std::size_t times = 256;
  constexpr std::size_t per_member = times * at_rest<float>::states;
  constexpr std::size_t members = test::past_32_bits / per_member + 1;
  const auto run = cubby::solve(at_rest<float>{}, members, test::cycling<float>(on, members, 251),
                                test::sequence<double>(times, 1), {}, on.stream);
  REQUIRE(run.outputs.size() == members * per_member);
  CHECK(test::failures(on, run.outputs.size(), is_near_input{run.outputs.data(), per_member}) == 0);
}
