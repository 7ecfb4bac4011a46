// Transposes, and A + A'.
#include "sparse/shapes.cuh"

namespace bench {

template <class T>
results transpose_case(const matrix<T>& a) {
  cubby::csr_arrays<T> theirs{buffer<int>(a.cols() + 1, stream()), buffer<int>(a.nnz(), stream()),
                              buffer<T>(a.nnz(), stream())};
  const auto with = [&](auto function, auto* last) {
    check(function(cusparse(), static_cast<int>(a.rows()), static_cast<int>(a.cols()),
                   static_cast<int>(a.nnz()), a.values().data(), a.row_offsets().data(),
                   a.column_indices().data(), theirs.values.data(), theirs.row_offsets.data(),
                   theirs.column_indices.data(), cubby::detail::sparse::cuda_data_type<T>(),
                   CUSPARSE_ACTION_NUMERIC, CUSPARSE_INDEX_BASE_ZERO, CUSPARSE_CSR2CSC_ALG1, last));
  };
  std::size_t bytes = 0;
  with(cusparseCsr2cscEx2_bufferSize, &bytes);
  buffer<char> scratch(bytes, stream());
  matrix<T> ours;
  const int repeats = repeats_for_entries(a.nnz() + a.rows());
  const auto time = [&](const auto& make) {
    return event_ms([&] { ours = make(); }, [&] { ours = {}; }, repeats);
  };
  results times{
      {"cusparse", event_ms([&] { with(cusparseCsr2cscEx2, scratch.data()); }, [] {}, repeats)},
      {"limit", copy_floor_ms(2 * bytes_of(a))}};
  times["cubby"] = time([&] { return cubby::transpose(a, stream()); });
  require_same(ours, theirs, a.nnz());
  if (a.rows() == a.cols())
    times["sum"] = time([&] { return cubby::geam(1, a, 1, transposed(a), stream()); });
  return times;
}

template <class T>
void add_transpose_shapes(const char* group, const std::vector<shape<T>>& all) {
  for (const shape<T>& each : all)
    add_case(message(group, each.name, "/", type_name<T>()),
             [each] { return transpose_case(each.make().first); });
}

/// A graph with each edge in both directions.
std::pair<matrix<double>, matrix<double>> undirected(const matrix<double>& graph) {
  return {cubby::geam(1, graph, 2, transposed(graph), stream()), matrix<double>()};
}

/// The rows of a cube's faces keep only their diagonal, as Dirichlet conditions leave them.
struct bounded_stencil_rows {
  stencil_rows full;
  [[nodiscard]] __device__ int length(int row) const { return is_inside(row) ? 27 : 1; }
  [[nodiscard]] __device__ int column(int row, int k) const {
    return is_inside(row) ? full.column(row, k) : row;
  }
  [[nodiscard]] __device__ bool is_inside(int row) const { return full.length(row) == 27; }
};

/// The last entry has no mirror image, which is found out last.
std::pair<matrix<double>, matrix<double>> nearly_symmetric_band() {
  constexpr int size = 2 << 20;
  const auto last = cubby::to_device(std::vector{size - 1, size - 99}, stream());
  const auto stray =
      matrix<double>::from_triplets(size, size, last.view().subspan(0, 1),
                                    last.view().subspan(1, 1), random_values<double>(1), stream());
  return {cubby::geam(1, generate_matrix<double>(size, band_rows{size, 13}), 1, stray, stream()),
          matrix<double>()};
}

void add_transpose_cases() {
  auto large = shapes<double>();
  large.push_back({"undirected R-MAT", [] { return undirected(rmat<double>(21)); }});
  large.push_back({"undirected random, 16 a row", [] {
                     return undirected(generate_matrix<double>(2 << 20, random_rows{2 << 20, 8}));
                   }});
  large.push_back({"band of 27 and one stray entry", nearly_symmetric_band});
  large.push_back({"27-point stencil with boundary rows", [] {
                     return std::pair(generate_matrix<double>(128 * 128 * 128,
                                                              bounded_stencil_rows{{128, true}}),
                                      matrix<double>());
                   }});
  add_transpose_shapes("transpose/", large);
  add_transpose_shapes("transpose/", shapes<float>());
  add_transpose_shapes("transpose_small/", small_shapes());
}

}  // namespace bench
