/// Hands a container's columns to other libraries, through Arrow's C interfaces or DLPack.
///
/// The structs are template parameters, so they may come from any header that defines them, such as
/// `arrow/c/abi.h`, `nanoarrow.h` or `dlpack.h`. An export shares the container's memory and keeps
/// it alive until it is released, and until then the container must not be changed. Like the
/// container, it frees on the construction stream, which must outlive it.
#pragma once

#include <cubby/soa/container.cuh>
#include <cubby/soa/detail/export/arrow.cuh>
#include <cubby/soa/detail/export/dlpack.cuh>

namespace cubby {

/// Exports the live rows as an Arrow record batch, that is, a struct array with no nulls. `Fields`
/// choose some of the fields; by default it has them all. Waits for `stream`, to learn the count.
///
/// | Field | In Arrow | Copied |
/// | --- | --- | --- |
/// | Integers, enums, `__half`, `float` and `double` | The same type | No |
/// | `bool` | Boolean | Yes, packed into bits |
/// | An array column | A fixed-size list | No |
/// | Any other type | Fixed-size binary | No |
/// | A jagged column | A large list, with new offsets | Only if its elements are out of row order |
/// | A container scalar | A column | Yes, repeated for each row |
///
/// Jagged elements are in row order after `filter`, `gather` and `sort_by`, and seldom after
/// appending in a kernel. The consumer calls each struct's `release` when it is done.
///
/// @param names A column name for each field.
/// @param schema An `ArrowSchema`.
/// @param array An `ArrowDeviceArray`, or in the host space also an `ArrowArray`. On the device its
///     `sync_event` completes once any packing, which is queued on `stream`, is done.
/// @throws invalid_argument If the number of names is wrong. After any error neither struct is set.
template <class... Fields, class Layout, class Space, class Schema, class Array>
void export_arrow(const soa<Layout, Space>& source, const std::vector<std::string>& names,
                  Schema* schema, Array* array, cuda::stream_ref stream = cudaStream_t{}) {
  detail::columnar::fill_arrow_structs<Fields...>(source, names, schema, array, stream);
}

/// Exports the live rows of one column of numbers, or of arrays of them, with no copy. Waits for
/// `stream`, so that the tensor is ready on every stream.
///
/// @tparam Tensor `DLManagedTensorVersioned`, which is marked read-only if `source` is const, or
///     `DLManagedTensor`, which has no such mark and so takes no const container.
/// @return A tensor of one axis, or two for an `array_column`. Its consumer calls its `deleter`.
template <class Field, class Tensor, class Container>
[[nodiscard]] Tensor* export_dlpack(Container&& source, cuda::stream_ref stream = cudaStream_t{}) {
  return detail::columnar::make_dlpack_tensor<Field, Tensor>(source, stream);
}

}  // namespace cubby
