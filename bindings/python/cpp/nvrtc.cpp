// cubby._nvrtc: the toolkit's compiler, in a module of its own so that only `solve` loads it.
#include <memory>
#include <stdexcept>

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <nvrtc.h>

#include "gil.hpp"

namespace nb = nanobind;

namespace {

void check(nvrtcResult result, const std::string& log = "") {
  if (result != NVRTC_SUCCESS) throw std::runtime_error(nvrtcGetErrorString(result) + log);
}

std::string cubin_of(const std::string& source, const std::vector<std::string>& options) {
  const binding::released_gil others_may_run;
  nvrtcProgram program{};
  check(nvrtcCreateProgram(&program, source.c_str(), "model.cu", 0, nullptr, nullptr));
  const std::shared_ptr<nvrtcProgram> destroy(&program, nvrtcDestroyProgram);
  const auto fetch = [&](auto get_size, auto get) {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    check(get(program, bytes.data()));
    return bytes;
  };
  std::vector<const char*> flags;
  flags.reserve(options.size());
  for (const std::string& option : options) flags.push_back(option.c_str());
  const nvrtcResult result =
      nvrtcCompileProgram(program, static_cast<int>(flags.size()), flags.data());
  check(result, ":\n" + fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog));
  return fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

}  // namespace

NB_MODULE(_nvrtc, module) {  // NOLINT(*-identifier*, performance-unnecessary-value-param)
  module.def("compile", [](const std::string& source, const std::vector<std::string>& options) {
    const std::string cubin = cubin_of(source, options);
    return nb::bytes(cubin.data(), cubin.size());
  });
  module.def("version", [] {
    std::pair<int, int> version;
    check(nvrtcVersion(&version.first, &version.second));
    return version;
  });
}
