/// Hands a container's columns to other libraries, through Arrow's C interfaces or DLPack.
///
/// The structs are template parameters, so they may come from any header that defines them, such as
/// `arrow/c/abi.h`, `nanoarrow.h` or `dlpack.h`. An export shares the container's memory and keeps
/// it alive until it is released, and until then the container must not be changed. Like the
/// container, it frees on the construction stream, which must outlive it.
#pragma once

#include <cubby/soa/detail/arrow_structs.cuh>

namespace cubby {
namespace detail {

/// In both Arrow's numbering and DLPack's.
template <class Space>
inline constexpr int device_type_of = is_device<Space> ? 2 : 1;

inline constexpr u64 dlpack_read_only = 1;

template <class Array>
using sync_event_member = decltype(Array::sync_event);

template <class Tensor>
using version_member = decltype(Tensor::version);

template <class Space>
struct exported_memory {
  std::vector<buffer<std::byte, Space>> buffers;
  event_pool::event owned_event{nullptr, {}};
  cudaEvent_t event{};
};

template <class T>
struct tensor_element : type_identity<T> {
  static constexpr std::size_t axes = 1;
  static constexpr std::int64_t width = 1;
};
template <class T, std::size_t N>
struct tensor_element<cuda::std::array<T, N>> : type_identity<T> {
  static constexpr std::size_t axes = 2;
  static constexpr std::int64_t width = N;
};

}  // namespace detail

/// Exports the live rows as an Arrow record batch, that is, a struct array with no nulls. `Fields`
/// choose some of the fields; by default it has them all. Waits for `stream`, to learn the count.
///
/// Columns are shared, except that `bool`s are packed into bits, a container scalar is repeated for
/// each row, and a jagged column is copied if its elements are not in the order of its rows.
///
/// @param names A column name for each field.
/// @param schema An `ArrowSchema`.
/// @param array An `ArrowDeviceArray`, or in the host space also an `ArrowArray`. On the device its
///     `sync_event` completes once any packing, which is queued on `stream`, is done.
/// @throws invalid_argument If the number of names is wrong. After any error neither struct is set.
template <class... Fields, class Layout, class Space, class Schema, class Array>
void export_arrow(const soa<Layout, Space>& source, const std::vector<std::string>& names,
                  Schema* schema, Array* array, cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  constexpr bool has_device = detected<sync_event_member, Array>;
  static_assert(
      has_device || !is_device<Space>,
      "cubby: an ArrowArray is in host memory; call to_host first, or give an ArrowDeviceArray");
  const call<Space> call("cubby::export_arrow", source.device(), stream);
  if (schema == nullptr || array == nullptr) call.fail("the schema or the array is null");
  const auto storage = [all = storage_of(call, "the source", source)] {
    if constexpr (sizeof...(Fields) == 0) {
      return all;
    } else {
      return all.template select<Fields...>();
    }
  }();
  std::size_t fields = 0;
  storage.for_each_field([&](auto, const auto&) { ++fields; });
  call.check_length("names", names.size(), fields);

  arrow_column batch{"+s", "", source.size(stream), {nullptr}, {}};
  arrow_columns<Space> columns(call, access::memory(source), batch.length);
  storage.for_each_field([&](auto, const auto& part) {
    batch.children.push_back(columns.of(part, names[batch.children.size()]));
  });
  const auto memory = std::make_shared<exported_memory<Space>>();
  memory->buffers = columns.release();
  if constexpr (is_device<Space>) {
    memory->owned_event = call.context().events.record(call.stream());
    memory->event = memory->owned_event.get();
  }

  auto& plain = [&]() -> auto& {
    if constexpr (has_device) {
      return array->array;
    } else {
      return *array;
    }
  }();
  using array_node = arrow_node<remove_cvref_t<decltype(plain)>>;
  auto types = std::make_unique<arrow_node<Schema>>(batch, nullptr);
  auto values = std::make_unique<array_node>(batch, memory);
  if constexpr (has_device) {
    *array = {};
    array->device_id = source.device();
    array->device_type = device_type_of<Space>;
    array->sync_event = is_device<Space> ? &memory->event : nullptr;
  }
  arrow_node<Schema>::hand_over(std::move(types), *schema);
  array_node::hand_over(std::move(values), plain);
}

/// Exports the live rows of one column of numbers, or of arrays of them, with no copy. Waits for
/// `stream`, so that the tensor is ready on every stream.
///
/// @tparam Tensor `DLManagedTensorVersioned`, which is marked read-only if `source` is const, or
///     `DLManagedTensor`, which has no such mark and so takes no const container.
/// @return A tensor of one axis, or two for an `array_column`. Its consumer calls its `deleter`.
template <class Field, class Tensor, class Container>
[[nodiscard]] Tensor* export_dlpack(Container&& source, cuda::stream_ref stream = cudaStream_t{}) {
  using namespace detail;
  using Space = typename remove_cvref_t<Container>::space_type;
  constexpr bool is_read_only = std::is_const_v<std::remove_reference_t<Container>>;
  static_assert(!is_read_only || detected<version_member, Tensor>,
                "cubby: a const container needs DLManagedTensorVersioned, which can be read-only");
  using element = tensor_element<typename Field::value_type>;
  constexpr number_kind kind = kind_of_number<typename element::type>();
  static_assert(Field::kind == field_kind::column && kind != number_kind::none,
                "cubby: DLPack takes a plain column of numbers, or of arrays of them");
  const call<Space> call("cubby::export_dlpack", source.device(), stream);
  const auto storage = storage_of(call, "the source", source);

  struct owner {
    Tensor managed;
    std::int64_t shape[2];
    std::int64_t strides[2];
    buffer<std::byte, Space> memory;
  };
  const auto rows = static_cast<std::int64_t>(source.size(stream));
  auto* made =
      new owner{{}, {rows, element::width}, {element::width, 1}, share(access::memory(source))};
  made->managed.manager_ctx = made;
  made->managed.deleter = [](Tensor* self) { delete static_cast<owner*>(self->manager_ctx); };
  if constexpr (detected<version_member, Tensor>) {
    made->managed.version = {1, 0};
    made->managed.flags = is_read_only ? dlpack_read_only : 0;
  }
  auto& tensor = made->managed.dl_tensor;
  tensor.data = storage.template of<Field>().data;
  tensor.device = {static_cast<decltype(tensor.device.device_type)>(device_type_of<Space>),
                   max(source.device(), 0)};
  tensor.ndim = element::axes;
  tensor.dtype = {static_cast<u8>(kind), 8 * sizeof(typename element::type), 1};
  tensor.shape = made->shape;
  tensor.strides = made->strides;
  return &made->managed;
}

}  // namespace cubby
