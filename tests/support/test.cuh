// Lets one test body run in both spaces.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_exception.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <cubby/core.cuh>
#include <cubby/core/detail/runtime/launch.cuh>

#include "support/compare.hpp"
#include "support/gpu.cuh"
#include "support/shortage.hpp"

using cubby::device_space;
using cubby::host_space;
using cubby::detail::u16;
using cubby::detail::u32;
using cubby::detail::u64;
using cubby::detail::u8;

/// The body sees its space as `TestType`, and begins with `const test::context<TestType> on;`.
#ifdef CUBBY_TEST_DEVICE_ONLY
#define TAGGED_IN_BOTH_SPACES(name, tags) TEMPLATE_TEST_CASE(name, tags, device_space)
#elif defined(__CUDACC__)
#define TAGGED_IN_BOTH_SPACES(name, tags) TEMPLATE_TEST_CASE(name, tags, host_space, device_space)
#else
#define TAGGED_IN_BOTH_SPACES(name, tags) TEMPLATE_TEST_CASE(name, tags, host_space)
#endif
#define TEST_IN_BOTH_SPACES(name) TAGGED_IN_BOTH_SPACES(name, "")

/// Too large or repetitive for racecheck, and with no kernel that other tests lack.
#define HEAVY_TEST_IN_BOTH_SPACES(name) TAGGED_IN_BOTH_SPACES(name, "[heavy]")

/// Several threads allocate and launch at once, which neither racecheck nor initcheck can follow.
#define THREADED_TEST_IN_BOTH_SPACES(name) TAGGED_IN_BOTH_SPACES(name, "[threads]")

#define CHECK_ERROR(expression, type, text) \
  CHECK_THROWS_MATCHES(expression, type,    \
                       Catch::Matchers::MessageMatches(Catch::Matchers::ContainsSubstring(text)))

namespace test {

inline void skip_without_gpu() {
  if (cubby::device_available()) return;
  if (gpu_required()) FAIL("CUBBY_REQUIRE_GPU=1, but there is no usable GPU");
  SKIP("no GPU");
}

/// A non-blocking stream, and short ways to move vectors in and out of `Space`.
template <class Space>
class context {
 public:
  context() {
    if constexpr (cubby::detail::is_device<Space>) {
      skip_without_gpu();
      stream = cubby::detail::make_stream().release();
    }
  }
  /// On one of CUDA's default streams instead.
  explicit context(cudaStream_t standard) : stream(standard) { skip_without_gpu(); }
  context(const context&) = delete;
  context& operator=(const context&) = delete;
  ~context() {
    if constexpr (cubby::detail::is_device<Space>) {
      if (stream != nullptr && stream != cudaStreamPerThread) cudaStreamDestroy(stream);
    }
  }

  template <class T>
  [[nodiscard]] cubby::buffer<T, Space> put(const std::vector<T>& items) const {
    return cubby::copy_to<Space>(items, stream);
  }

  template <class T>
  [[nodiscard]] cubby::buffer<T, Space> put(std::initializer_list<T> items) const {
    return put(std::vector<T>(items));
  }

  template <class T>
  [[nodiscard]] cubby::buffer<T, Space> filled(std::size_t count, const T& item = T{}) const {
    return put(std::vector<T>(count, item));
  }

  template <class Range>
  [[nodiscard]] auto get(const Range& range) const {
    const auto copy = cubby::to_host(range, stream);
    return std::vector<cubby::detail::value_of<const Range>>(copy.begin(), copy.end());
  }

  /// Stands for a user's kernel or loop.
  template <class Function>
  void for_each_index(std::size_t count, const Function& function) const {
    const cubby::detail::call<Space> call("test", -1, stream, cubby::detail::capture::allowed);
    cubby::detail::for_each_index(call, count, function);
  }

  void wait() const { cubby::detail::call<Space>("test", -1, stream).wait(); }

  cudaStream_t stream{};
};

using gpu = context<device_space>;

inline void skip_without_device_memory(std::size_t gigabytes) {
  std::size_t free_bytes = 0;
  std::size_t total = 0;
  cubby::default_resource<device_space>()->release_unused();
  cudaMemGetInfo(&free_bytes, &total);
  if (free_bytes >> 30 < gigabytes) SKIP("needs " << gigabytes << " GiB of free GPU memory");
}

/// For runs under tools that slow everything down.
inline bool is_brief() { return std::getenv("CUBBY_BRIEF_TESTS") != nullptr; }

template <class T>
T rounds(T usual) {
  return is_brief() ? (usual + 9) / 10 : usual;
}

template <class T, class Function>
auto mapped(const std::vector<T>& items, const Function& function) {
  std::vector<decltype(function(items[0]))> out(items.size());
  std::transform(items.begin(), items.end(), out.begin(), function);
  return out;
}

template <class T>
std::vector<T> sequence(std::size_t count, T first = 0) {
  std::vector<T> items(count);
  std::iota(items.begin(), items.end(), first);
  return items;
}

template <class T>
std::vector<T> sorted(std::vector<T> items) {
  std::sort(items.begin(), items.end());
  return items;
}

/// Counts what is allocated through it, and fails on request.
template <class Space>
class watched_resource final : public cubby::memory_resource<Space> {
 public:
  explicit watched_resource(cubby::resource_ptr<Space> upstream) : upstream_(std::move(upstream)) {}

  void* allocate(std::size_t bytes, cuda::stream_ref stream) override {
    ++allocations;
    if (plan.refuses(false) || bytes > largest_allowed) throw std::bad_alloc();
    void* memory = upstream_->allocate(bytes, stream);
    peak_bytes = std::max(peak_bytes.load(), live_bytes += bytes);
    return memory;
  }

  void deallocate(void* memory, std::size_t bytes, cuda::stream_ref stream) noexcept override {
    live_bytes -= bytes;
    if (stream.get() == forbidden_stream) freed_on_forbidden_stream = true;
    upstream_->deallocate(memory, bytes, stream);
  }

  void deallocate_idle(void* memory, std::size_t bytes) noexcept override {
    live_bytes -= bytes;
    upstream_->deallocate_idle(memory, bytes);
  }

  void release_unused() override { upstream_->release_unused(); }

  std::atomic<std::size_t> allocations{0};
  std::atomic<std::size_t> live_bytes{0};
  std::atomic<std::size_t> peak_bytes{0};
  std::optional<cudaStream_t> forbidden_stream;
  bool freed_on_forbidden_stream = false;
  std::size_t largest_allowed = ~std::size_t{0};

 private:
  cubby::resource_ptr<Space> upstream_;
};

template <class Space>
std::shared_ptr<watched_resource<Space>> watch() {
  return std::make_shared<watched_resource<Space>>(cubby::default_resource<Space>());
}

}  // namespace test
