#include <nvrtc.h>

#include <cubby/hash_map.cuh>
#include <cubby/soa/copy.cuh>
#include <cubby/sparse/matrix.cuh>

#include "hash/helpers.cuh"
#include "nvrtc/include_options.hpp"
#include "nvrtc/views.cuh"

namespace {

/// The machine code of views.cuh. NVRTC is given no include folder of the host compiler.
std::vector<char> compile_for(int architecture, const char* standard) {
  const std::string target = "-arch=sm_" + std::to_string(architecture);
  const char* options[] = {NVRTC_INCLUDES, standard, target.c_str()};
  nvrtcProgram program{};
  REQUIRE(nvrtcCreateProgram(&program, "#include <nvrtc/views.cuh>", "user.cu", 0, nullptr,
                             nullptr) == NVRTC_SUCCESS);
  const nvrtcResult result = nvrtcCompileProgram(program, std::size(options), options);
  std::size_t bytes = 0;
  nvrtcGetProgramLogSize(program, &bytes);
  std::string log(bytes, '\0');
  nvrtcGetProgramLog(program, log.data());
  CHECK(log.c_str() == std::string());
  REQUIRE(result == NVRTC_SUCCESS);
  nvrtcGetCUBINSize(program, &bytes);
  std::vector<char> code(bytes);
  nvrtcGetCUBIN(program, code.data());
  nvrtcDestroyProgram(&program);
  return code;
}

}  // namespace

TEST_CASE("the views compile under NVRTC, with no warning") {
  CHECK_FALSE(compile_for(75, "-std=c++17").empty());
  CHECK_FALSE(compile_for(90, "-std=c++20").empty());
}

#if defined(__CUDACC__) && CUDART_VERSION >= 12080
TEST_CASE("a kernel from NVRTC works on containers that the host code made") {
  const test::gpu on;
  cudaDeviceProp gpu{};
  test::cuda_ok(cudaGetDeviceProperties(&gpu, cubby::detail::current_device()));
  const std::vector<char> code = compile_for(10 * gpu.major + gpu.minor, "-std=c++17");
  cudaLibrary_t library{};
  cudaKernel_t kernel{};
  test::cuda_ok(
      cudaLibraryLoadData(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  test::cuda_ok(cudaLibraryGetKernel(&kernel, library, "summarise"));

  const cubby::csr_matrix<double> matrix(3, 4, std::vector{0, 2, 2, 4}, std::vector{0, 3, 1, 3},
                                         std::vector{1.0, 2.0, 4.0, 8.0}, on.stream);
  cubby::gpu_hash_map<int, int> names(4, on.stream);
  names.insert(on.put({0, 2}), on.put({10, 12}), on.stream);
  cubby::gpu_hash_map<long long, double> maxima(4, on.stream);
  cubby::gpu_hash_set<jit::wide_key> seen(4, on.stream);
  cubby::soa<jit::summary> out({3, 4}, on.stream);

  std::tuple views(matrix.view(), names.const_view(), maxima.view(), seen.view(), out.view());
  void* arguments[] = {&std::get<0>(views), &std::get<1>(views), &std::get<2>(views),
                       &std::get<3>(views), &std::get<4>(views)};
  test::cuda_ok(cudaLaunchKernel(kernel, 1, 3, arguments, 0, on.stream));

  CHECK(test::entries_of(on, maxima) == std::map<long long, double>{{0, 1}, {1, 4}, {3, 8}});
  CHECK(seen.size(on.stream) == 4);
  const auto rows = cubby::to_host(out, on.stream);
  std::map<int, double> sums;
  for (std::size_t i = 0; i < rows.size(); ++i)
    sums[rows[i].get<jit::row_number>()] = rows[i].get<jit::row_sum>();
  CHECK(sums == std::map<int, double>{{-1, 0}, {10, 3}, {12, 12}});
  test::cuda_ok(cudaLibraryUnload(library));
}
#endif
