// Loads and runs an exported solver: a shared library on the host, or a kernel on the device.
#pragma once

#include <cubby/model/detail/solve/driver.cuh>
#include <cubby/model/detail/symbols.cuh>

namespace cubby::detail::model {

template <class T>
class loaded_solver {
  using job = solve_job<T>;

 public:
  /// Both return the address of the `solver_description`, in their space.
  void* load(const call<host_space>& call, const std::filesystem::path& path) {
    library_ = open_library(call.name(), path);
    entry_ = dlsym(library_.get(), entry_name);
    void* description = dlsym(library_.get(), description_name);
    if (entry_ == nullptr || description == nullptr) {
      call.template fail<io_error>("'", path.string(), "' holds no solver");
    }
    return description;
  }

  void* load(const call<device_space>& call, [[maybe_unused]] const std::filesystem::path& path) {
#if CUDART_VERSION >= 12080
    const auto require = [&](cudaError_t status) {
      if (status == cudaSuccess) return;
      static_cast<void>(cudaGetLastError());
      call.template fail<io_error>("cannot load a solver from '", path.string(),
                                   "': ", cudaGetErrorString(status));
    };
    cudaLibrary_t library{};
    require(
        cudaLibraryLoadFromFile(&library, path.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    library_ = {library, cudaLibraryUnload};
    cudaKernel_t kernel{};
    require(cudaLibraryGetKernel(&kernel, library, entry_name));
    entry_ = kernel;
    void* description = nullptr;
    require(cudaLibraryGetGlobal(&description, nullptr, library, description_name));
    return description;
#else
    call.template fail<error>("needs CUDA 12.8 or later in the device space");
#endif
  }

  void run(const call<host_space>&, const job& work) const {
    reinterpret_cast<void (*)(const job&)>(entry_)(work);
  }

#ifdef __CUDACC__
  void run(const call<device_space>& call, launch_shape shape, const job& work) const {
    launch(call, reinterpret_cast<void (*)(job)>(entry_), shape, work);
  }
#endif

 private:
  static constexpr const char* entry_name = "cubby_solver";
  static constexpr const char* description_name = "cubby_solver_description";

  shared_library library_;
  void* entry_ = nullptr;
};

}  // namespace cubby::detail::model
