// cuSPARSE's newer sum. Its functions are looked up when the benchmark runs, since older releases
// lack them.
#pragma once

#include <dlfcn.h>

#include "sparse/shapes.cuh"

namespace bench {

template <class... Arguments>
void call_cusparse(void* function, Arguments... arguments) {
  check(reinterpret_cast<cusparseStatus_t (*)(Arguments...)>(function)(arguments...));
}

inline bool has_spgeam() { return dlsym(RTLD_DEFAULT, "cusparseSpGEAM") != nullptr; }

/// Times A - 0.5 B into `out`, with the descriptors and the scratch made beforehand.
template <class T>
double spgeam_ms(const matrix<T>& a, const matrix<T>& b, cubby::csr_arrays<T>& out) {
  const auto find = [](const char* suffix) {
    return dlsym(RTLD_DEFAULT, message("cusparseSpGEAM", suffix).c_str());
  };
  constexpr cudaDataType type = cubby::detail::sparse::cuda_data_type<T>();
  const T alpha = 1;
  const T beta = -0.5;
  const auto left = cubby::make_cusparse_descriptor(a);
  const auto right = cubby::make_cusparse_descriptor(b);
  cusparseSpMatDescr_t sum{};
  check(cusparseCreateCsr(&sum, static_cast<std::int64_t>(a.rows()),
                          static_cast<std::int64_t>(a.cols()), 0, out.row_offsets.data(), nullptr,
                          nullptr, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
                          type));
  void* state = nullptr;
  call_cusparse(find("_createDescr"), &state);
  const auto step = [&](void* function, void* last) {
    call_cusparse(function, cusparse(), CUSPARSE_OPERATION_NON_TRANSPOSE,
                  CUSPARSE_OPERATION_NON_TRANSPOSE, &alpha, left.get(), &beta, right.get(), sum,
                  type, /*the default algorithm*/ 0, state, last);
  };
  std::size_t bytes = 0;
  step(find("_bufferSize"), &bytes);
  buffer<char> scratch(bytes, stream());
  const auto run = [&, count = find("_nnz"), fill = find("")] {
    step(count, scratch.data());
    check(cusparseCsrSetPointers(sum, out.row_offsets.data(), out.column_indices.data(),
                                 out.values.data()));
    step(fill, scratch.data());
  };
  const double time = event_ms(run, [] {}, repeats_for_entries(a.nnz() + a.rows()) / 2);
  call_cusparse(find("_destroyDescr"), state);
  check(cusparseDestroySpMat(sum));
  return time;
}

}  // namespace bench
