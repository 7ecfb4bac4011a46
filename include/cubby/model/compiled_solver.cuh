/// Runs a solver that was compiled apart, for programs that learn of their models as they run.
#pragma once

#include <cubby/model/detail/solve/run.cuh>
#include <cubby/model/detail/symbols.cuh>
#include <cubby/version.cuh>

namespace cubby {

/// What `CUBBY_EXPORT_SOLVER` defines, loaded from a file: a shared library in the host space, and
/// in the device space a cubin, a fatbin or PTX, which needs CUDA 12.8. Copies share the code.
template <class T, class Space = device_space>
class compiled_solver {
  using job = detail::solve_job<T>;

 public:
  /// The precision and the space.
  using value_type = T;
  using space_type = Space;

  /// Loads a solver from a file.
  ///
  /// @throws io_error If the file cannot be loaded, or holds no solver.
  /// @throws invalid_argument If it is of another precision, or of another version of cubby.
  /// @throws error In the device space, if the program was built before CUDA 12.8.
  explicit compiled_solver(const std::filesystem::path& path,
                           cuda::stream_ref stream = cudaStream_t{}) {
    const detail::call<Space> call("cubby::compiled_solver", detail::any_device, stream);
    description_ = call.read(static_cast<const detail::solver_description*>(load(call, path)));
    if (description_.version != CUBBY_VERSION) {
      call.fail("'", path.string(), "' was compiled with another version of cubby");
    }
    if (description_.scalar_bytes != sizeof(T)) {
      call.fail("'", path.string(), "' is for ", sizeof(T) == 4 ? "double" : "float");
    }
  }

  /// Declaring these leaves no move, and so no empty state.
  compiled_solver(const compiled_solver&) = default;
  compiled_solver& operator=(const compiled_solver&) = default;
  ~compiled_solver() = default;

  /// What the model declares, and the method that it was compiled for.
  [[nodiscard]] model_dimensions dimensions() const { return description_.size; }
  [[nodiscard]] solve_method method() const { return description_.method; }

  /// Does what `cubby::solve` does, with its arguments and errors, but by `method()` whatever
  /// `options.method` says.
  template <class Inputs, class Times = std::vector<double>>
  [[nodiscard]] solution<T, Space> solve(std::size_t members, const Inputs& inputs,
                                         const Times& times, solve_options options = {},
                                         cuda::stream_ref stream = cudaStream_t{}) const {
    const detail::call<Space> call("cubby::solve", detail::device_of(inputs), stream);
    options.method = method();
    return detail::solve_members<T>(call, dimensions(), members, inputs, times, options,
                                    [&](const auto&... work) { run(call, work...); });
  }

 private:
  static constexpr const char* entry_name = "cubby_solver";
  static constexpr const char* description_name = "cubby_solver_description";

  /// Both return the address of the description.
  void* load(const detail::call<host_space>& call, const std::filesystem::path& path) {
    library_ = detail::open_library(call.name(), path);
    entry_ = dlsym(library_.get(), entry_name);
    void* description = dlsym(library_.get(), description_name);
    if (entry_ == nullptr || description == nullptr) {
      call.template fail<io_error>("'", path.string(), "' holds no solver");
    }
    return description;
  }

  void* load(const detail::call<device_space>& call,
             [[maybe_unused]] const std::filesystem::path& path) {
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

  void run(const detail::call<host_space>&, const job& work) const {
    reinterpret_cast<void (*)(const job&)>(entry_)(work);
  }

#ifdef __CUDACC__
  void run(const detail::call<device_space>& call, detail::launch_shape shape,
           const job& work) const {
    detail::launch(call, reinterpret_cast<void (*)(job)>(entry_), shape, work);
  }
#endif

  detail::shared_library library_;
  void* entry_ = nullptr;
  detail::solver_description description_{};
};

}  // namespace cubby
