// A user's extended lambda captures pointers into buffers whose types cubby was first to deduce.
// nvcc writes that deduction into the kernel's signature, where g++ 13 refuses a built-in trait.
#include <vector>

#include <cubby/core.cuh>

namespace extended_lambda {

template <class Function>
__global__ void run(Function function) {
  function();
}

template <class T>
T first_of(const cubby::buffer<T>& items) {
  run<<<1, 1>>>([first = items.data()] __device__ { return *first; });
  return {};
}

float from_a_span(cubby::span<const float> floats) { return first_of(cubby::to_device(floats)); }
int from_a_vector(const std::vector<int>& ints) { return first_of(cubby::to_device(ints)); }

template <class T>
void launch(T, const cubby::buffer<int>& ints, const cubby::buffer<float>& floats) {
  run<<<1, 1>>>([i = ints.data(), f = floats.data()] __device__ { return *i + *f; });
}

template void launch(char, const cubby::buffer<int>&, const cubby::buffer<float>&);

}  // namespace extended_lambda
