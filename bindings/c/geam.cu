#include <cubby/sparse/geam.cuh>

#include "boundary.cuh"

using namespace c_api;

struct cubby_matrix {
  cubby_csr view;
  std::shared_ptr<void> owner;
};

namespace {

template <class T, class Space>
cubby::csr_view<const T, int32_t, Space> view_of(const cubby_csr& given) {
  if (given.index_base != 0 && given.index_base != 1) {
    refuse("index_base must be 0 or 1, not " + std::to_string(given.index_base));
  }
  return {given.rows,
          given.cols,
          given.nnz,
          given.row_offsets,
          given.column_indices,
          array_of<const T>(given.values, given.nnz, "values").data(),
          static_cast<cubby::index_base>(given.index_base)};
}

template <class T, class Space>
cubby_matrix* add(double alpha, const cubby_csr& a, double beta, const cubby_csr& b, void* stream) {
  const auto sum = std::make_shared<cubby::csr_matrix<T, int32_t, Space>>(
      cubby::geam(alpha, view_of<T, Space>(a), beta, view_of<T, Space>(b), stream_of(stream)));
  sum->set_stream(cudaStream_t{});  // The caller's stream need not outlive the matrix.
  return new cubby_matrix{
      {a.space, a.type, 0, sum->rows(), sum->cols(), sum->nnz(), sum->row_offsets().data(),
       sum->column_indices().data(), sum->values().data()},
      sum};
}

}  // namespace

cubby_status cubby_geam(double alpha, const cubby_csr* a, double beta, const cubby_csr* b,
                        cubby_matrix** sum, void* stream) {
  return guarded([&] {
    required(sum, "sum") = nullptr;
    const cubby_csr& left = required(a, "a");
    const cubby_csr& right = required(b, "b");
    if (left.space != right.space || left.type != right.type)
      refuse("a and b differ in space or type");
    if (left.type != CUBBY_FLOAT32 && left.type != CUBBY_FLOAT64) {
      refuse("a matrix's type must be CUBBY_FLOAT32 or CUBBY_FLOAT64");
    }
    *sum = in_space(left.space, [&](auto space) {
      return left.type == CUBBY_FLOAT32
                 ? add<float, decltype(space)>(alpha, left, beta, right, stream)
                 : add<double, decltype(space)>(alpha, left, beta, right, stream);
    });
  });
}

cubby_status cubby_matrix_view(const cubby_matrix* matrix, cubby_csr* view) {
  return guarded([&] { required(view, "view") = required(matrix, "matrix").view; });
}

void cubby_matrix_destroy(cubby_matrix* matrix) { delete matrix; }
