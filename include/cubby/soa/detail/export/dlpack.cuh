// Fills in a DLPack tensor for one column, whichever header defines the struct.
#pragma once

#include <cubby/soa/detail/export/number_kinds.cuh>
#include <cubby/soa/detail/storage_of.cuh>

namespace cubby::detail::columnar {

inline constexpr u64 dlpack_read_only = 1;

template <class Tensor>
using version_member = decltype(Tensor::version);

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

template <class Field, class Tensor, class Container>
Tensor* make_dlpack_tensor(Container& source, cuda::stream_ref stream) {
  using Space = typename remove_cvref_t<Container>::space_type;
  constexpr bool is_read_only = std::is_const_v<Container>;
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
  tensor.data = storage.template get<Field>().data;
  tensor.device = {static_cast<decltype(tensor.device.device_type)>(device_type_of<Space>),
                   max(source.device(), 0)};
  tensor.ndim = element::axes;
  tensor.dtype = {static_cast<u8>(kind), 8 * sizeof(typename element::type), 1};
  tensor.shape = made->shape;
  tensor.strides = made->strides;
  return &made->managed;
}

}  // namespace cubby::detail::columnar
