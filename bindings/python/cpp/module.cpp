// cubby._core: arrays in and out through DLPack, and the calls of core.hpp without the GIL.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <nanobind/typing.h>

#include <cubby/core/error.cuh>

#include "allocators.hpp"
#include "callbacks.hpp"
#include "core.hpp"
#include "embedding.hpp"
#include "gil.hpp"
#include "interrupts.hpp"
#include "relational.hpp"

namespace nb = nanobind;
using namespace nb::literals;
using namespace binding;

namespace {

using no_gil = nb::call_guard<released_gil>;
/// For every call that may allocate GPU memory, whether or not it takes a context.
using in_context = nb::call_policy<record_context>;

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

/// The flags of an unused capsule, if it has a version. nanobind tells only the first of them.
std::optional<std::uint64_t> dlpack_flags(nb::handle capsule) {
  struct versioned_header {
    std::uint32_t major, minor;
    void* context;
    void (*deleter)(void*);
    std::uint64_t flags;
  };
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") == 0) return {};
  return static_cast<const versioned_header*>(nb::borrow<nb::capsule>(capsule).data())->flags;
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
  hang_if_thread_is_exiting();  // Converting an argument can run bytecode too.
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
  nb::class_<context>(module, "Context")
      .def(
          "__init__",
          [](context* self, int device, std::uintptr_t stream, nb::object owner,
             nb::handle library) {
            new (self) context{device, stream, hold(std::move(owner)), library.ptr()};
          },
          "device"_a, "stream"_a = 0, "stream_owner"_a = nb::none(), "library"_a = nb::none())
      .def_ro("device", &context::device)
      .def_ro("stream", &context::stream)
      .def("is_current_in",
           [](const context& self, nb::handle library) { return self.library == library.ptr(); });

  nb::class_<array>(module, "Array", nb::dynamic_attr())
      .def_static("from_capsule", from_capsule)
      .def_static(
          "from_address",
          [](std::uintptr_t address, std::int64_t size, const std::string& dtype, int device) {
            void* data = reinterpret_cast<void*>(address);  // NOLINT(*-int-to-ptr)
            return array{data, dtype, {size}, {1}, device, false, nullptr};
          })
      .def_static("empty", empty, no_gil(), in_context())
      .def("view",
           [](array self, const std::string& dtype, const extents& shape, const extents& strides,
              std::size_t first) {
             self.data = static_cast<std::byte*>(self.data) + first * dtypes().at(self.dtype).bytes;
             return array{self.data, dtype, shape, strides, self.device, self.writable, self.owner};
           })
      .def("export", export_array, nb::sig("def export(self) -> object"))
      .def_prop_ro("address",
                   [](const array& self) { return reinterpret_cast<std::uintptr_t>(self.data); })
      .def_prop_ro("size", &array::size)
      .def_prop_ro("is_c_contiguous", &array::is_c_contiguous)
      .def_ro("dtype", &array::dtype)
      .def_ro("shape", &array::shape)
      .def_ro("strides", &array::strides)
      .def_ro("device", &array::device)
      .def_ro("writable", &array::writable);
  module.def("dlpack_flags", dlpack_flags);
  module.def("copy", copy, no_gil(), in_context());
  module.def("convert", convert, no_gil(), in_context());
}

void bind_labels(nb::module_& module) {
  nb::class_<remap_table>(module, "RemapTable")
      .def_static("build", &remap_table::build, no_gil(), in_context())
      .def("remap", &remap_table::remap, no_gil(), in_context());
  module.def("renumber", renumber, no_gil(), in_context());
  module.def("first_missing", first_missing, no_gil(), in_context());
}

void bind_sparse(nb::module_& module) {
  nb::class_<matrix>(module, "Matrix").def(nb::init<std::size_t, csr_arrays, bool>());
  nb::class_<sparse_calls>(module, "SparseCalls")
      .def_static(
          "of",
          [](const std::string& dtype) {
            return &(dtype[0] == 'f'   ? real_calls()
                     : dtype[0] == 'c' ? complex_calls()
                                       : integer_calls());
          },
          nb::rv_policy::reference)
      .def("geam", &sparse_calls::geam, no_gil(), in_context())
      .def("transpose", &sparse_calls::transpose, no_gil(), in_context())
      .def("linear_combination", &sparse_calls::linear_combination, no_gil(), in_context())
      .def("submatrix", &sparse_calls::submatrix, no_gil(), in_context());
  module.def("spgemm", spgemm, no_gil(), in_context());
  module.def("galerkin_product", galerkin_product, no_gil(), in_context());
  module.def("multiply_dense", multiply_dense, no_gil(), in_context());
  nb::class_<vector_plan>(module, "VectorPlan")
      .def_static("make", &vector_plan::make, no_gil(), in_context())
      .def("run", &vector_plan::run, no_gil(), in_context());
  nb::class_<sparse_plan>(module, "SparsePlan")
      .def_static("for_product", &sparse_plan::for_product, no_gil(), in_context())
      .def_static("for_galerkin", &sparse_plan::for_galerkin, no_gil(), in_context())
      .def_static("for_sum", &sparse_plan::for_sum, no_gil(), in_context())
      .def_static("for_assembly", &sparse_plan::for_assembly, no_gil(), in_context())
      .def("nnz", &sparse_plan::nnz)
      .def("index_dtype", &sparse_plan::index_dtype)
      .def("copy_pattern_async", &sparse_plan::copy_pattern_async, no_gil(), in_context())
      .def("run", &sparse_plan::run, no_gil(), in_context());
}

void bind_key_index(nb::module_& module) {
  nb::class_<key_column>(module, "KeyColumn")
      .def(nb::init<array, std::optional<array>, array>())
      .def_ro("data", &key_column::data)
      .def_ro("offsets", &key_column::offsets)
      .def_ro("valid", &key_column::valid);
  nb::class_<key_index>(module, "KeyIndex")
      .def_static("make", &key_index::make, no_gil(), in_context())
      .def("insert", sliced<&key_index::insert, 1>, no_gil(), in_context())
      .def("lookup", sliced<&key_index::lookup, 1>, no_gil(), in_context())
      .def("keys", &key_index::keys, no_gil(), in_context())
      .def("size", &key_index::size, no_gil());
  module.def("validity_of", validity_of, no_gil(), in_context());
}

void bind_relational(nb::module_& module) {
  nb::enum_<cubby::null_marker>(module, "NullMarker")
      .value("none", cubby::null_marker::none)
      .value("nan", cubby::null_marker::nan)
      .value("negative", cubby::null_marker::negative);
  nb::enum_<cubby::aggregate_kind>(module, "Aggregate")
      .value("row_count", cubby::aggregate_kind::row_count)
      .value("first_row", cubby::aggregate_kind::first_row)
      .value("group_of_row", cubby::aggregate_kind::group_of_row)
      .value("count", cubby::aggregate_kind::count)
      .value("sum", cubby::aggregate_kind::sum)
      .value("mean", cubby::aggregate_kind::mean)
      .value("variance", cubby::aggregate_kind::variance)
      .value("standard_deviation", cubby::aggregate_kind::standard_deviation)
      .value("min", cubby::aggregate_kind::min)
      .value("max", cubby::aggregate_kind::max)
      .value("argmin", cubby::aggregate_kind::argmin)
      .value("argmax", cubby::aggregate_kind::argmax)
      .value("first", cubby::aggregate_kind::first)
      .value("last", cubby::aggregate_kind::last)
      .value("median", cubby::aggregate_kind::median)
      .value("distinct_count", cubby::aggregate_kind::distinct_count);
  nb::enum_<cubby::join_kind>(module, "Join")
      .value("inner", cubby::join_kind::inner)
      .value("left", cubby::join_kind::left)
      .value("right", cubby::join_kind::right)
      .value("outer", cubby::join_kind::outer)
      .value("semi", cubby::join_kind::semi)
      .value("anti", cubby::join_kind::anti);
  nb::class_<column>(module, "AnyColumn")
      .def(nb::init<std::string, array, cubby::null_marker>())
      .def(nb::init<std::string, array, cubby::null_marker, bool, std::optional<array>,
                    std::optional<array>, std::size_t>())
      .def_ro("data", &column::data)
      .def_ro("offsets", &column::offsets)
      .def_ro("validity", &column::validity);
  module.def("group_by", group_by, no_gil(), in_context());
  module.def("join", join, no_gil(), in_context());
  module.def("isin", isin, no_gil(), in_context());
  module.def("take", take, no_gil(), in_context());
}

void bind_hash_map(nb::module_& module) {
  nb::enum_<hash_map::on_existing>(module, "OnExisting")
      .value("keep", hash_map::on_existing::keep)
      .value("keep_first", hash_map::on_existing::keep_first)
      .value("replace", hash_map::on_existing::replace)
      .value("sum", hash_map::on_existing::sum)
      .value("min", hash_map::on_existing::min)
      .value("max", hash_map::on_existing::max);
  nb::class_<hash_map, remap_table>(module, "HashMap")
      .def_static("make", &hash_map::make, no_gil(), in_context())
      .def("insert", sliced<&hash_map::insert>, no_gil(), in_context())
      .def("lookup", sliced<&hash_map::lookup>, no_gil(), in_context())
      .def("erase", sliced<&hash_map::erase>, no_gil(), in_context())
      .def("arrays", &hash_map::arrays, no_gil(), in_context())
      .def("size", &hash_map::size, no_gil())
      .def("view", &hash_map::view, no_gil(), in_context(), nb::keep_alive<0, 1>())
      .def("take_rejected", &hash_map::take_rejected, no_gil(), in_context())
      .def("reserve", &hash_map::reserve, no_gil(), in_context())
      .def("clear", &hash_map::clear, no_gil(), in_context());
}

void bind_store(nb::module_& module) {
  nb::enum_<embedding_store::write_kind>(module, "Write")
      .value("insert", embedding_store::write_kind::insert)
      .value("update", embedding_store::write_kind::update)
      .value("accumulate", embedding_store::write_kind::accumulate);
  nb::enum_<cubby::embedding_pooling>(module, "Pooling")
      .value("sum", cubby::embedding_pooling::sum)
      .value("mean", cubby::embedding_pooling::mean)
      .value("max", cubby::embedding_pooling::max);
  nb::class_<bags>(module, "Bags")
      .def(nb::init<std::optional<array>, std::size_t, std::optional<array>,
                    cubby::embedding_pooling, std::optional<std::int64_t>>());
  nb::class_<embedding_store>(module, "EmbeddingStore")
      .def_static("make", &embedding_store::make, no_gil(), in_context())
      .def("write", sliced<&embedding_store::write, 1, true>, no_gil(), in_context())
      .def("erase", sliced<&embedding_store::erase, 0, true>, no_gil(), in_context())
      .def("prefetch", sliced<&embedding_store::prefetch, 0, true>, no_gil(), in_context())
      .def("lookup", sliced<&embedding_store::lookup>, no_gil(), in_context())
      .def("lookup_pooled", &embedding_store::lookup_pooled, no_gil(), in_context())
      .def("arrays", &embedding_store::arrays, no_gil(), in_context())
      .def("memory", &embedding_store::memory, no_gil())
      .def("size", &embedding_store::size, no_gil())
      .def("set_promotion", &embedding_store::set_promotion, no_gil(), in_context())
      .def("clear", &embedding_store::clear, no_gil(), in_context());
}

void bind_tables(nb::module_& module) {
  using optimizer = cubby::embedding_optimizer;
  nb::enum_<optimizer::rule>(module, "Rule")
      .value("sgd", optimizer::rule::sgd)
      .value("adagrad", optimizer::rule::adagrad)
      .value("rowwise_adagrad", optimizer::rule::rowwise_adagrad)
      .value("adam", optimizer::rule::adam);
  nb::class_<optimizer>(module, "Optimizer")
      .def(nb::init<optimizer::rule, float, float, double, double, float, bool, bool, std::uint64_t,
                    bool>(),
           "rule"_a, "eps"_a, "initial_accumulator"_a, "beta1"_a, "beta2"_a, "weight_decay"_a,
           "decouples_weight_decay"_a, "rounds_stochastically"_a, "rounding_seed"_a,
           "checks_finite"_a)
      .def("state_width", &optimizer::state_width);
  nb::class_<table_options>(module, "TableOptions")
      .def(nb::init<std::size_t, cubby::embedding_pooling, std::size_t, std::size_t, float,
                    std::uint64_t>());
  nb::class_<batch>(module, "Batch")
      .def(nb::init<std::optional<std::size_t>, array, std::optional<bags>>());
  nb::class_<embedding_tables>(module, "Tables")
      .def_static("make", &embedding_tables::make, no_gil(), in_context())
      .def("look_up", &embedding_tables::look_up, no_gil(), in_context())
      .def("prefetch", &embedding_tables::prefetch, no_gil(), in_context())
      .def("step", &embedding_tables::step, no_gil(), in_context())
      .def("sum", &embedding_tables::sum, no_gil(), in_context())
      .def("step_by_sums", &embedding_tables::step_by_sums, no_gil(), in_context())
      .def("set_optimizer", &embedding_tables::set_optimizer, no_gil())
      .def("export_entries", &embedding_tables::export_entries, no_gil(), in_context())
      .def("import_entries", &embedding_tables::import_entries, no_gil(), in_context())
      .def("flush", &embedding_tables::flush, no_gil(), in_context())
      .def("steps", &embedding_tables::steps, no_gil())
      .def("size", &embedding_tables::size, no_gil());
  module.def("merge_gradients", merge_gradients, no_gil(), in_context());
  module.def("scale_gradients", scale_gradients, no_gil(), in_context());
  module.def("measure_gradients", measure_gradients, no_gil(), in_context());
  module.def("write_proxy", write_proxy, no_gil(), in_context());
  module.def("follow_proxy", follow_proxy, no_gil(), in_context());
}

void bind_solver(nb::module_& module) {
  nb::class_<solve_options>(module, "SolveOptions")
      .def(nb::init<double, std::vector<double>, double, double, double, std::uint32_t,
                    std::vector<std::uint32_t>>());
  nb::class_<solve_schedule>(module, "SolveSchedule").def(nb::init<array, std::vector<array>>());
  using count = std::uint32_t;
  nb::class_<model_size>(module, "ModelSize")
      .def(nb::init<count, count, count, count, bool, count, count>(), "states"_a, "stops"_a,
           "jumps"_a, "data"_a, "has_mass"_a, "factor_entries"_a, "factor_products"_a);
  module.def("check_solvable", check_solvable, "size"_a, "implicit"_a, "sensitivities"_a,
             "device"_a);
  nb::class_<solver>(module, "Solver")
      .def_static("load", &solver::load, no_gil(), in_context())
      .def("solve", &solver::solve, "inputs"_a, "schedule"_a, "options"_a, "report"_a.none(),
           "ctx"_a, no_gil(), in_context());
  module.def("architecture", architecture);
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT(*-identifier*, performance-unnecessary-value-param)
  nb::register_exception_translator(translate);
  nb::set_leak_warnings(false);  // What a daemon thread holds at the exit would count as leaked.
  bind_arrays(module);
  bind_labels(module);
  bind_sparse(module);
  bind_key_index(module);
  bind_relational(module);
  bind_hash_map(module);
  bind_store(module);
  bind_tables(module);
  bind_solver(module);
  module.attr("T") = nb::type_var("T");
  module.def(
      "call_interruptibly",
      [](const nb::callable& call) {
        const signal_check_scope checks;
        return call_python(call);
      },
      nb::sig("def call_interruptibly(call: collections.abc.Callable[[], T], /) -> T"));
  module.def("exchange_slice_keys", [](std::size_t n) { return std::exchange(slice_keys, n); });
  module.def("gpu_available", gpu_available, no_gil());
  module.def("current_gpu", current_gpu);
  module.def("prefer_allocator_of", prefer_allocator_of);
  module.def("lender_of", [](const array& given) -> nb::object {
    const auto lender = lender_of(given);
    return lender ? nb::borrow(static_cast<PyObject*>(lender.get())) : nb::none();
  });
  module.def("release_memory", release_memory, no_gil());
}
