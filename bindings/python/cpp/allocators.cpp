// GPU memory from the allocators of PyTorch and CuPy.
//
// This is not written in Python because a container may be locked meanwhile. Any bytecode could run
// a signal handler, such as one that saves that container.
#include "allocators.hpp"
#include "gil.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace binding {
namespace {

thread_local nb::handle preferred;

library_block block_of(nb::object owner, nb::handle address, std::optional<std::uintptr_t> stream) {
  // NOLINTNEXTLINE(*-int-to-ptr)
  void* data = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(address));
  return {data, stream, hold(std::move(owner))};
}

std::optional<library_block> from_torch(nb::handle torch, std::size_t bytes, int device) try {
  // `torch.cuda.current_stream` is bytecode, so only the call's context can tell the stream.
  const context& current = current_context;
  const bool knows_stream = current.library == torch.ptr() && current.device == device;
  const auto stream = knows_stream ? std::optional(current.stream) : std::nullopt;
  const nb::object tensor =
      call_python(torch.attr("empty"), bytes, "dtype"_a = torch.attr("uint8"),
                  "device"_a = call_python(torch.attr("device"), "cuda", device));
  return block_of(tensor, call_python(tensor.attr("data_ptr")), stream);
} catch (const nb::python_error& failure) {
  if (!failure.matches(nb::getattr(torch.attr("cuda"), "OutOfMemoryError"))) throw;
  return {};
}

std::optional<library_block> from_cupy(nb::handle cupy, std::size_t bytes, int device) try {
  const nb::object pointer = call_python(cupy.attr("cuda").attr("alloc"), bytes);
  const nb::object stream = call_python(cupy.attr("cuda").attr("get_current_stream"), device);
  return block_of(pointer, nb::getattr(pointer, "ptr"),
                  nb::cast<std::uintptr_t>(nb::getattr(stream, "ptr")));
} catch (const nb::python_error& failure) {
  if (!failure.matches(PyExc_MemoryError)) throw;
  return {};
}

/// None unless the program has imported it.
nb::object imported(const char* name) {
  return call_python(nb::borrow(PyImport_GetModuleDict()).attr("get"), name);
}

}  // namespace

void prefer_allocator_of(nb::handle library) { preferred = library; }

void record_context::precall(PyObject** arguments, std::size_t count, nb::detail::cleanup_list*) {
  current_context = {};
  if (count == 0 || !nb::isinstance<context>(arguments[count - 1])) return;
  const auto& given = *nb::inst_ptr<context>(arguments[count - 1]);
  current_context = {given.device, given.stream, nullptr, given.library};
}

std::optional<library_block> allocate_from_preferred_library(std::size_t bytes, int device) {
  if (!preferred.is_valid() || released_state == nullptr) return {};
  const acquired_gil gil;
  if (preferred.is(imported("torch"))) return from_torch(preferred, bytes, device);
  return from_cupy(preferred, bytes, device);
}

std::optional<library_block> allocate_from_any_library(std::size_t bytes, int device) {
  // cubby's own threads must not wait for the GIL, since its holder may be joining them.
  if (released_state == nullptr) return {};
  const acquired_gil gil;
  const nb::object torch = imported("torch");
  if (!torch.is_none() && nb::cast<bool>(call_python(torch.attr("cuda").attr("is_initialized")))) {
    if (auto block = from_torch(torch, bytes, device)) return block;
  }
  const nb::object cupy = imported("cupy");
  return cupy.is_none() ? std::nullopt : from_cupy(cupy, bytes, device);
}

}  // namespace binding
