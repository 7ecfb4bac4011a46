// Behaviour that can be seen only by damaging or ending a process. Returns 0 if it is right.
#define CUBBY_RANGE_CHECKS

#include <atomic>
#include <cstdio>
#include <numeric>
#include <optional>

#include <cubby/embedding.cuh>
#include <cubby/soa/copy.cuh>

#include "support/gpu.cuh"

namespace {

struct number : cubby::column<int> {};
using numbers = cubby::layout<number>;

__global__ void write_to(int* address) { *address = 1; }
__global__ void write_past_the_rows(cubby::soa_view<numbers> view) { view[0].get<number>() = 1; }

template <class Error, class Action>
bool throws(const Action& action) {
  try {
    action();
  } catch (const Error&) {
    return true;
  }
  return false;
}

/// Each transfer behind a faulting kernel completes exactly once, with the error.
bool kernel_fault() {
  const auto stream = cubby::detail::make_stream();
  cubby::soa<numbers> source(100, stream.get());
  {
    const auto warm = [&] { return cubby::to_host(source, stream.get()); };
    const cubby::host_soa<numbers> blocks[] = {warm(), warm(), warm(), warm()};
    write_to<<<1, 1, 0, stream.get()>>>(source.view().storage<number>().data());
  }
  std::atomic<int> calls{0};
  std::atomic<int> errors{0};
  test::gate gate(stream.get());
  write_to<<<1, 1, 0, stream.get()>>>(nullptr);
  auto waited_for = cubby::to_host_async(source, stream.get());
  static_cast<void>(cubby::to_host_async(source, stream.get()));
  cubby::to_host_async(source, stream.get()).then([&](auto done) {
    ++calls;
    errors += throws<cubby::cuda_error>([&] { done.get(); }) ? 1 : 0;
  });
  gate.open();
  cubby::drain_transfers();
  return calls == 1 && errors == 1 && waited_for.ready() &&
         throws<cubby::cuda_error>([&] { waited_for.get(); });
}

bool exit_while_pending() {
  static cubby::transfer<cubby::host_buffer<int>> outlives_main;
  static const auto source = cubby::to_device(std::vector<int>(1 << 24));
  cudaStream_t stream = cubby::detail::make_stream().release();
  std::vector<cubby::host_buffer<int>> blocks(40);
  for (auto& block : blocks) block = cubby::to_host(source, stream);
  blocks.clear();
  for (int i = 0; i < 19; ++i) {
    cubby::to_host_async(source, stream).then([](auto done) { done.get(); });
    outlives_main = cubby::to_host_async(source, stream);
  }
  return !outlives_main.ready();
}

using store = cubby::embedding_store<int, float>;
// It begins before CUDA does, and so ends after it.
std::optional<store> global_store;

/// A store in which nearly every lookup is gathered by the CPU's threads.
store missing_store(const std::vector<int>& keys) {
  store::options options;
  options.width = 32;
  options.device_bytes = 1 << 20;
  store made(options);
  made.insert(keys, std::vector<float>(keys.size() * options.width, 1));
  return made;
}

std::vector<int> many_keys() {
  std::vector<int> keys(1 << 19);
  std::iota(keys.begin(), keys.end(), 0);
  return keys;
}

bool exit_during_lookups() {
  global_store = missing_store(many_keys());
  static const auto keys = cubby::to_device(many_keys());
  static cubby::buffer<float> rows(keys.size() * 32);
  cudaStream_t stream = cubby::detail::make_stream().release();
  for (int i = 0; i < 50; ++i) global_store->lookup_async(keys, rows, stream);
  return cudaStreamQuery(stream) == cudaErrorNotReady;
}

/// Containers from before a reset can be destroyed, and new ones work.
bool device_reset() {
  bool right = true;
  std::vector<store> stale;
  const std::vector<int> keys = many_keys();
  for (int round = 0; round < 3; ++round) {
    store fresh = missing_store(keys);
    cubby::buffer<float> rows(keys.size() * 32);
    fresh.lookup(keys, rows);
    right = right && cubby::to_host_async(rows).get()[rows.size() - 1] == 1;
    stale.clear();
    stale.push_back(std::move(fresh));
    test::cuda_ok(cudaDeviceReset());
  }
  return right;
}

bool no_device() {
  return !cubby::device_available() && throws<cubby::no_device>([] { cubby::buffer<int>(1); }) &&
         throws<cubby::no_device>([] { static_cast<void>(cubby::to_device(std::vector{1})); }) &&
         throws<cubby::no_device>([] { cubby::pinned_resource(); }) &&
         cubby::to_host(std::vector{5})[0] == 5;
}

bool range_check() {
  cubby::host_soa<numbers> on_host(4);
  cubby::soa<numbers> on_device(4);
  write_past_the_rows<<<1, 1>>>(on_device.view());
  return throws<cubby::invalid_argument>([&] { on_host[0]; }) &&
         throws<cubby::cuda_error>([&] { static_cast<void>(on_device.size()); });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view name = argc == 2 ? argv[1] : "";
  if (name == "no_device") return no_device() ? 0 : 1;
  if (!cubby::device_available()) return test::gpu_required() ? 1 : 4;
  const bool right = (name == "kernel_fault" && kernel_fault()) ||
                     (name == "exit_while_pending" && exit_while_pending()) ||
                     (name == "exit_during_lookups" && exit_during_lookups()) ||
                     (name == "device_reset" && device_reset()) ||
                     (name == "range_check" && range_check());
  return right ? 0 : 1;
} catch (const std::exception& failure) {
  std::puts(failure.what());
  return 1;
}
