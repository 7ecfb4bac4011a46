// The pairs of matrices that the sparse benchmarks use, generated on the device.
#pragma once

#include <filesystem>

#include <cubby/sparse.cuh>
#include <cubby/sparse/cusparse.cuh>

#include "harness.cuh"

namespace bench {

template <class T>
using matrix = cubby::csr_matrix<T>;

template <class T>
buffer<T> random_values(std::size_t count) {
  return generated<T>(count, [seed = fresh_seed()]
                      __device__(std::size_t i) { return static_cast<T>(uniform(seed, i) + 0.5); });
}

/// `Rows` gives `length(row)`, and `column(row, k)` ascending in k.
template <class T, class Rows>
matrix<T> generate_matrix(int size, const Rows& rows) {
  using namespace cubby::detail;
  using namespace cubby::detail::sparse;
  const call<cubby::device_space> call("bench", any_device, stream());
  auto offsets = generated<int>(size + 1, [=] __device__(std::size_t row) {
    return static_cast<int>(row) < size ? rows.length(static_cast<int>(row)) : 0;
  });
  exclusive_sum(call, offsets.data(), offsets.size(), nullptr);
  const int nnz = call.read(offsets.data() + size);
  buffer<int> columns(nnz, stream());
  for_each_entry(call, pattern<int, int>{offsets.data(), nullptr, size, 0, 0, nnz},
                 [=, o = offsets.data(), c = columns.data()] __device__(i64 row, i64 entry) {
                   c[entry] = rows.column(static_cast<int>(row), static_cast<int>(entry) - o[row]);
                 });
  return {static_cast<std::size_t>(size),
          static_cast<std::size_t>(size),
          {std::move(offsets), std::move(columns), random_values<T>(nnz)},
          stream()};
}

/// `shift` moves the band off the diagonal.
struct band_rows {
  int size;
  int reach;
  int shift = 0;
  [[nodiscard]] __device__ int length(int row) const {
    return max(min(row + shift + reach + 1, size) - column(row, 0), 0);
  }
  [[nodiscard]] __device__ int column(int row, int k) const {
    return max(row + shift - reach, 0) + k;
  }
};

/// A row takes one column from each of `length(row)` equal strips.
struct random_rows {
  enum class lengths : std::uint8_t { equal, power_law, one_full, hollow };
  int size;
  int per_row;
  lengths kind = lengths::equal;
  u64 seed = fresh_seed();

  [[nodiscard]] __device__ int length(int row) const {
    if (kind == lengths::one_full && row == size / 2) return size;
    if (kind == lengths::hollow) return uniform(seed, row) < 0.01 ? per_row : 0;
    if (kind != lengths::power_law) return per_row;
    return static_cast<int>(fmin(per_row / pow(uniform(seed, row), 1 / 1.2), size / 4.0));
  }
  [[nodiscard]] __device__ int column(int row, int k) const {
    const int strip = size / length(row);
    return k * strip + static_cast<int>(mix(~seed + (static_cast<u64>(row) << 32) + k) % strip);
  }
};

/// A cube of `side`^3 points, each joined to its 6 or 26 neighbours.
struct stencil_rows {
  int side;
  bool diagonals;

  [[nodiscard]] __device__ int length(int row) const { return -1 - column(row, 27); }

  /// Past the row's end, the complement of its length.
  [[nodiscard]] __device__ int column(int row, int k) const {
    int seen = 0;
    for (int n = 0; n < 27; ++n) {
      const int step[3] = {n % 3 - 1, n / 3 % 3 - 1, n / 9 - 1};
      bool inside = diagonals || abs(step[0]) + abs(step[1]) + abs(step[2]) <= 1;
      for (int axis = 0, rest = row; axis < 3; ++axis, rest /= side) {
        inside = inside && rest % side + step[axis] >= 0 && rest % side + step[axis] < side;
      }
      if (inside && seen++ == k) return row + step[0] + side * (step[1] + side * step[2]);
    }
    return -1 - seen;
  }
};

/// One end of each edge from Graph500's generator.
struct rmat_vertex {
  int scale;
  u64 seed;
  bool is_row;

  __device__ int operator()(std::size_t edge) const {
    int vertex = 0;
    for (int bit = 0; bit < scale; ++bit) {
      const double u = uniform(seed, edge * 32 + bit);
      vertex = 2 * vertex + (is_row ? u > 0.76 : (u > 0.57 && u <= 0.76) || u > 0.95);
    }
    return vertex;
  }
};

/// 2^`scale` vertices with `degree` edges each, before duplicates merge.
template <class T>
matrix<T> rmat(int scale, std::size_t degree = 16) {
  const std::size_t edges = degree << scale;
  const u64 seed = fresh_seed();
  return matrix<T>::from_triplets(
      1 << scale, 1 << scale, generated<int>(edges, rmat_vertex{scale, seed, true}),
      generated<int>(edges, rmat_vertex{scale, seed, false}), random_values<T>(edges), stream());
}

template <class T>
struct shape {
  std::string name;
  std::function<std::pair<matrix<T>, matrix<T>>()> make;
};

template <class T>
std::vector<shape<T>> shapes() {
  constexpr int mega = 1 << 20;
  using lengths = random_rows::lengths;
  const auto both = [](int size, auto a, auto b) {
    return [=] { return std::pair(generate_matrix<T>(size, a), generate_matrix<T>(size, b)); };
  };
  const auto random = [&](int size, int per_row, lengths kind = lengths::equal) {
    return both(size, random_rows{size, per_row, kind}, random_rows{size, per_row, kind});
  };
  return {{"band of 5 + diagonal", both(8 * mega, band_rows{8 * mega, 2}, band_rows{8 * mega, 0})},
          {"band of 27, twice", both(2 * mega, band_rows{2 * mega, 13}, band_rows{2 * mega, 13})},
          {"random, 4 a row", random(8 * mega, 4)},
          {"random, 32 a row", random(mega, 32)},
          {"random, 512 a row", random(mega / 16, 512)},
          {"power law", random(2 * mega, 4, lengths::power_law)},
          {"one full row, others 3",
           both(2 * mega, random_rows{2 * mega, 3, lengths::one_full}, random_rows{2 * mega, 3})},
          {"7-point stencil, twice",
           both(200 * 200 * 200, stencil_rows{200, false}, stencil_rows{200, false})},
          {"27-point stencil, twice",
           both(128 * 128 * 128, stencil_rows{128, true}, stencil_rows{128, true})},
          {"R-MAT + its transpose",
           [] {
             auto graph = rmat<T>(21);
             auto reversed = cubby::transpose(graph, stream());
             return std::pair(std::move(graph), std::move(reversed));
           }},
          {"99% of rows empty", random(32 * mega, 8, lengths::hollow)}};
}

/// A square matrix goes with its transpose, and any other with itself. Values become their
/// magnitudes, so that sums do not cancel.
inline shape<double> shape_in_file(const std::string& path) {
  return {std::filesystem::path(path).stem().string(), [path] {
            const auto read = cubby::read_matrix_market<double2>(path);
            std::vector<double> real_parts;
            for (const double2& value : read.values())
              real_parts.push_back(std::hypot(value.x, value.y));
            matrix<double> a(read.rows(), read.cols(), read.row_offsets(), read.column_indices(),
                             real_parts, stream());
            auto b = a.rows() == a.cols() ? cubby::transpose(a, stream())
                                          : cubby::to_device(a, stream());
            return std::pair(std::move(a), std::move(b));
          }};
}

/// The sizes at which launches and waits take most of the time, and the files.
inline std::vector<shape<double>> small_shapes() {
  std::vector<shape<double>> all;
  for (const int size : {1000, 10'000, 30'000, 100'000}) {
    const auto add = [&](const char* name, auto a, auto b) {
      all.push_back({message(name, ", ", size, " rows"), [=] {
                       return std::pair(generate_matrix<double>(size, a),
                                        generate_matrix<double>(size, b));
                     }});
    };
    add("band of 27", band_rows{size, 13}, band_rows{size, 13});
    add("random, 8 a row", random_rows{size, 8}, random_rows{size, 8});
  }
  for (const std::string& path : matrix_files()) all.push_back(shape_in_file(path));
  return all;
}

/// Short calls are timed more often.
inline int repeats_for_entries(std::size_t nnz) { return nnz < 1 << 22 ? 101 : 7; }

template <class T>
std::size_t bytes_of(const matrix<T>& a) {
  return (a.rows() + 1) * sizeof(int) + a.nnz() * (sizeof(int) + sizeof(T));
}

template <class T>
const char* type_name() {
  return std::is_same_v<T, float> ? "float" : "double";
}

inline void check(cusparseStatus_t status) {
  if (status != CUSPARSE_STATUS_SUCCESS) throw std::runtime_error(cusparseGetErrorString(status));
}

inline cusparseHandle_t cusparse() {
  static cusparseHandle_t handle = [] {
    cusparseHandle_t created{};
    check(cusparseCreate(&created));
    check(cusparseSetStream(created, stream()));
    return created;
  }();
  return handle;
}

template <class View, class T>
void require_same(const View& ours, const cubby::csr_arrays<T>& theirs, std::size_t their_nnz) {
  require(ours.nnz() == their_nnz, "the entry count");
  require_equal(ours.row_offsets().data(), theirs.row_offsets.data(), ours.rows() + 1,
                "the offsets");
  require_equal(ours.column_indices().data(), theirs.column_indices.data(), their_nnz,
                "the columns");
  require_equal<T>(ours.values().data(), theirs.values.data(), their_nnz, "the values");
}

}  // namespace bench
