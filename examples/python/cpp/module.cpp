// cubby._core: arrays in and out through DLPack, and the calls of core.hpp without the GIL.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#include <cubby/core/error.cuh>

#include "core.hpp"

namespace nb = nanobind;
using namespace binding;

namespace {

/// GNU OpenMP hangs in a forked child if it tries to use the parent's threads.
struct one_thread_after_fork {
#ifdef _OPENMP
  static inline const pid_t parent = getpid();
  one_thread_after_fork() {
    if (getpid() != parent) omp_set_num_threads(1);
  }
#endif
};

/// During its exit, Python before 3.14 unwinds a daemon thread that asks for the GIL, which aborts
/// the process from a destructor. The thread stops here instead, as it does in later versions.
class released_gil {
 public:
  released_gil() = default;
  released_gil(const released_gil&) = delete;
  released_gil& operator=(const released_gil&) = delete;

  ~released_gil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

using no_gil = nb::call_guard<one_thread_after_fork, released_gil>;

/// A reference that may be dropped without the GIL.
std::shared_ptr<void> hold(nb::object object) {
  return {object.release().ptr(), [](PyObject* held) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            Py_DECREF(held);
          }};
}

std::string name_of(nb::dlpack::dtype type) {
  for (const auto& [name, info] : dtypes()) {
    if (info.dlpack_code == type.code && info.bytes * 8 == type.bits && type.lanes == 1)
      return name;
  }
  throw nb::type_error("cubby does not support this array's element type");
}

int device_of(int type, int id) {
  constexpr int cuda_managed = 13;
  if (type == nb::device::cuda::value || type == cuda_managed) return id;
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return host;
  throw nb::type_error("cubby takes only arrays in host or CUDA memory");
}

template <class... Constraints>
std::optional<array> try_import(nb::handle capsule) {
  const auto given = std::make_shared<nb::ndarray<Constraints...>>();
  if (!nb::try_cast(capsule, *given, /*convert=*/false)) return {};
  return array{const_cast<void*>(static_cast<const void*>(given->data())),
               name_of(given->dtype()),
               {given->shape_ptr(), given->shape_ptr() + given->ndim()},
               {given->stride_ptr(), given->stride_ptr() + given->ndim()},
               device_of(given->device_type(), given->device_id()),
               sizeof...(Constraints) == 0,
               given};
}

array from_capsule(nb::handle capsule) {
  if (auto writable = try_import<>(capsule)) return *writable;
  if (auto read_only = try_import<nb::ro>(capsule)) return *read_only;
  throw nb::type_error("expected an unused DLPack capsule");
}

nb::ndarray<nb::array_api> export_array(const nb::object& self) {
  const auto& given = nb::cast<const array&>(self);
  const dtype_info info = dtypes().at(given.dtype);
  const std::vector<std::size_t> shape(given.shape.begin(), given.shape.end());
  return {given.data,
          shape.size(),
          shape.data(),
          self,
          given.strides.data(),
          {info.dlpack_code, static_cast<std::uint8_t>(8 * info.bytes), 1},
          given.device == host ? nb::device::cpu::value : nb::device::cuda::value,
          std::max(given.device, 0)};
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const cubby::invalid_argument& failure) {
    PyErr_SetString(PyExc_ValueError, failure.what());
  } catch (const cubby::out_of_memory& failure) {
    PyErr_SetString(PyExc_MemoryError, failure.what());
  } catch (const cubby::capacity_error& failure) {
    PyErr_SetString(PyExc_OverflowError, failure.what());
  }
}

void bind_arrays(nb::module_& module) {
  nb::class_<place>(module, "Place")
      .def(
          "__init__",
          [](place* self, int device, std::uintptr_t stream, nb::object owner) {
            new (self) place{device, stream, hold(std::move(owner))};
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def_ro("device", &place::device)
      .def_ro("stream", &place::stream);

  nb::class_<array>(module, "Array", nb::dynamic_attr())
      .def_static("from_capsule", from_capsule)
      .def_static(
          "from_address",
          [](std::uintptr_t address, std::int64_t size, const std::string& dtype, int device) {
            void* data = reinterpret_cast<void*>(address);  // NOLINT(*-int-to-ptr)
            return array{data, dtype, {size}, {1}, device, false, nullptr};
          })
      .def_static("empty", empty, no_gil())
      .def("view",
           [](array self, const std::string& dtype, const extents& shape, const extents& strides,
              std::size_t first) {
             self.data = static_cast<std::byte*>(self.data) + first * dtypes().at(self.dtype).bytes;
             return array{self.data, dtype, shape, strides, self.device, self.writable, self.owner};
           })
      .def("export", export_array)
      .def_prop_ro("address",
                   [](const array& self) { return reinterpret_cast<std::uintptr_t>(self.data); })
      .def_prop_ro("size", &array::size)
      .def_ro("dtype", &array::dtype)
      .def_ro("shape", &array::shape)
      .def_ro("strides", &array::strides)
      .def_ro("device", &array::device)
      .def_ro("writable", &array::writable);
  module.def("copy", copy, no_gil());
}

void bind_hash_map(nb::module_& module) {
  nb::enum_<hash_map::on_existing>(module, "OnExisting")
      .value("keep", hash_map::on_existing::keep)
      .value("replace", hash_map::on_existing::replace)
      .value("sum", hash_map::on_existing::sum)
      .value("min", hash_map::on_existing::min)
      .value("max", hash_map::on_existing::max);
  nb::class_<hash_map>(module, "HashMap")
      .def_static("make", &hash_map::make, no_gil())
      .def("insert", &hash_map::insert, no_gil())
      .def("lookup", &hash_map::lookup, no_gil())
      .def("erase", &hash_map::erase, no_gil())
      .def("items", &hash_map::items, no_gil())
      .def("size", &hash_map::size, no_gil())
      .def("reserve", &hash_map::reserve, no_gil())
      .def("clear", &hash_map::clear, no_gil());
}

void bind_store(nb::module_& module) {
  nb::enum_<embedding_store::write_kind>(module, "Write")
      .value("insert", embedding_store::write_kind::insert)
      .value("update", embedding_store::write_kind::update)
      .value("accumulate", embedding_store::write_kind::accumulate);
  nb::class_<embedding_store>(module, "EmbeddingStore")
      .def_static("make", &embedding_store::make, no_gil())
      .def("write", &embedding_store::write, no_gil())
      .def("erase", &embedding_store::erase, no_gil())
      .def("prefetch", &embedding_store::prefetch, no_gil())
      .def("lookup", &embedding_store::lookup, no_gil())
      .def("lookup_pooled", &embedding_store::lookup_pooled, no_gil())
      .def("items", &embedding_store::items, no_gil())
      .def("memory", &embedding_store::memory, no_gil())
      .def("size", &embedding_store::size, no_gil())
      .def("set_promotion", &embedding_store::set_promotion)
      .def("clear", &embedding_store::clear, no_gil());
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT(*-identifier*, performance-unnecessary-value-param)
  nb::register_exception_translator(translate);
  nb::set_leak_warnings(false);  // What a daemon thread holds at the exit would count as leaked.
  bind_arrays(module);
  bind_hash_map(module);
  bind_store(module);
  module.def("gpu_available", gpu_available, no_gil());
  module.def("current_gpu", current_gpu);
  module.def("release_memory", release_memory, no_gil());
  module.def("remap", binding::remap, no_gil());
  module.def("renumber", renumber, no_gil());
  module.def(
      "geam",
      [](std::size_t columns, const array& alpha, const csr_arrays& a, const array& beta,
         const csr_arrays& b, bool validate, const std::optional<csr_arrays>& room,
         const place& at) {
        const char kind = alpha.dtype[0];
        geam_function& add = kind == 'f' ? geam_real : kind == 'c' ? geam_complex : geam_integer;
        return add(columns, {alpha, a, validate}, {beta, b, validate}, room, at);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
      no_gil());
}
