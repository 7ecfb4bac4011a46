// Compiler differences, and the integer types.
//
// The device layer has no host runtime, so that NVRTC can read it. There the standard library is
// CCCL's, and public headers leave out their host members under `__CUDACC_RTC__`.
#pragma once

#ifdef __CUDACC_RTC__
#include <cuda/std/cstddef>
#include <cuda/std/cstdint>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda/std/utility>

namespace cubby {
namespace std = ::cuda::std;
}  // namespace cubby
#else
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

// A solver for the CPU is compiled with CCCL alone.
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#endif
#endif

/// `__host__ __device__`, or nothing for a plain C++ compiler.
#ifdef __CUDACC__
#define CUBBY_HD __host__ __device__
#else
#define CUBBY_HD
#endif

#ifdef __NVCC__
#define CUBBY_DETAIL_ALLOW_HOST_CALLEE _Pragma("nv_exec_check_disable")
#else
#define CUBBY_DETAIL_ALLOW_HOST_CALLEE
#endif

#if defined(__CUDACC_VER_MAJOR__) ? __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1208 \
                                  : CUDART_VERSION < 12080
#define CUBBY_DETAIL_BEFORE_PTX_8_6
#endif

#ifdef __CUDA_ARCH__
#define CUBBY_DETAIL_INLINE __forceinline__
#define CUBBY_DETAIL_NO_INLINE __noinline__
#define CUBBY_DETAIL_FLATTEN
#define CUBBY_DETAIL_ON_HOST(...)
#define CUBBY_DETAIL_UNROLL _Pragma("unroll")
#define CUBBY_DETAIL_UNROLL_4 _Pragma("unroll 4")
#define CUBBY_DETAIL_UNROLL_8 _Pragma("unroll 8")
#define CUBBY_DETAIL_NO_UNROLL _Pragma("unroll 1")
#else
#define CUBBY_DETAIL_INLINE inline
#define CUBBY_DETAIL_NO_INLINE __attribute__((noinline))
#define CUBBY_DETAIL_FLATTEN __attribute__((flatten))
#define CUBBY_DETAIL_ON_HOST(...) __VA_ARGS__
#define CUBBY_DETAIL_UNROLL
#define CUBBY_DETAIL_UNROLL_4
#define CUBBY_DETAIL_UNROLL_8
#define CUBBY_DETAIL_NO_UNROLL
#endif

namespace cubby::detail {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = unsigned long long;  // The type that CUDA's atomics take.
using i64 = long long;

}  // namespace cubby::detail
