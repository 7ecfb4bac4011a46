// Each block must fail to compile, with the message that build_checks.cmake expects.
#include <cubby/cubby.cuh>

struct padded {
  char tag;
  int number;
};
struct known : cubby::column<int> {};
struct unknown : cubby::column<int> {};

void misuse([[maybe_unused]] cubby::host_hash_map<int, int>& map,
            [[maybe_unused]] cubby::buffer<int>& on_device,
            [[maybe_unused]] std::vector<int>& on_host) {
#if defined(MISUSE_DEVICE_MEMORY_ON_HOST)
  map.insert(on_device, on_host);
#elif defined(MISUSE_KERNEL_WITHOUT_NVCC)
  cubby::gpu_hash_map<int, int>(1).insert(on_device, on_device);
#elif defined(MISUSE_DANGLING_INPUT)
  map.insert_async(std::vector<int>(1), on_host);
#elif defined(MISUSE_PADDED_KEY)
  cubby::host_hash_set<padded>(1);
#elif defined(MISUSE_NARROWING_REMAP)
  cubby::remap(map, on_host, std::vector<char>(1), cubby::fill_missing(0));
#elif defined(MISUSE_UNKNOWN_FIELD)
  cubby::host_soa<cubby::layout<known> >(1)[0].get<unknown>() = 1;
#endif
}
