// Creates and destroys cuSPARSE's descriptor of a matrix.
#pragma once

#include <cusparse.h>

#include <cubby/sparse/view.cuh>

namespace cubby::detail::sparse {

template <class T>
constexpr cudaDataType cuda_data_type() {
  if constexpr (is_complex<T>) {
    return sizeof(T) == 8 ? CUDA_C_32F : CUDA_C_64F;
  } else if constexpr (is_half<T>) {
    return std::is_same_v<T, __half> ? CUDA_R_16F : CUDA_R_16BF;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? CUDA_R_32F : CUDA_R_64F;
  } else {
    static_assert(std::is_signed_v<T> && (sizeof(T) == 1 || sizeof(T) == 4),
                  "cubby: of the integers, cuSPARSE takes only int8_t and int32_t");
    return sizeof(T) == 1 ? CUDA_R_8I : CUDA_R_32I;
  }
}

struct descriptor_deleter {
  void operator()(cusparseConstSpMatDescr_t descriptor) const noexcept {
    cusparseDestroySpMat(descriptor);
  }
};

template <class Matrix>
cusparseSpMatDescr_t create_descriptor(const Matrix& matrix) {
  using T = typename Matrix::value_type;
  using Index = typename Matrix::index_type;
  using Offset = typename Matrix::offset_type;
  static_assert(is_device<typename Matrix::space_type>, "cubby: cuSPARSE needs a device matrix");
  const auto view = matrix.view();
  const auto width = [](std::size_t bytes) {
    return bytes == 4 ? CUSPARSE_INDEX_32I : CUSPARSE_INDEX_64I;
  };

  cusparseSpMatDescr_t descriptor{};
  const cusparseStatus_t status = cusparseCreateCsr(
      &descriptor, static_cast<std::int64_t>(view.rows()), static_cast<std::int64_t>(view.cols()),
      static_cast<std::int64_t>(view.nnz()), const_cast<Offset*>(view.row_offsets().data()),
      const_cast<Index*>(view.column_indices().data()), const_cast<T*>(view.values().data()),
      width(sizeof(Offset)), width(sizeof(Index)),
      view.base() == index_base::zero ? CUSPARSE_INDEX_BASE_ZERO : CUSPARSE_INDEX_BASE_ONE,
      cuda_data_type<T>());
  if (status != CUSPARSE_STATUS_SUCCESS) {
    throw invalid_argument(message(
        "cubby::make_cusparse_descriptor: cuSPARSE refused the matrix: ",
        cusparseGetErrorString(status),
        sizeof(Offset) == sizeof(Index)
            ? ""
            : "; its row offsets and column indices differ in width, so use one type for both"));
  }
  return descriptor;
}

}  // namespace cubby::detail::sparse
