// Products of sparse matrices, with allocation on both sides.
#include "sparse/shapes.cuh"

namespace bench {
namespace {

constexpr int mega = 1 << 20;

/// One run of `cusparseSpGEMM`. Its scratch and its result come from the same pool as cubby's.
class cusparse_product {
 public:
  cusparse_product(const matrix<double>& a, const matrix<double>& b, cusparseSpGEMMAlg_t algorithm)
      : a_(cubby::make_cusparse_descriptor(a)),
        b_(cubby::make_cusparse_descriptor(b)),
        algorithm_(algorithm) {
    cubby::csr_arrays<double> out{buffer<int>(a.rows() + 1, stream()), {}, {}};
    cusparseSpMatDescr_t c{};
    check(cusparseCreateCsr(&c, static_cast<std::int64_t>(a.rows()),
                            static_cast<std::int64_t>(b.cols()), 0, out.row_offsets.data(), nullptr,
                            nullptr, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
                            CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F));
    c_.reset(c);
    cusparseSpGEMMDescr_t state{};
    check(cusparseSpGEMM_createDescr(&state));
    state_.reset(state);

    std::size_t bytes[3] = {};
    with(cusparseSpGEMM_workEstimation, &bytes[0], nullptr);
    buffer<char> first(bytes[0], stream());
    with(cusparseSpGEMM_workEstimation, &bytes[0], first.data());
    if (algorithm == CUSPARSE_SPGEMM_ALG1) {
      with(cusparseSpGEMM_compute, &bytes[1], nullptr);
    } else {
      constexpr float chunk_share = 0.2F;
      with(cusparseSpGEMM_estimateMemory, chunk_share, &bytes[2], nullptr, nullptr);
      buffer<char> third(bytes[2], stream());
      with(cusparseSpGEMM_estimateMemory, chunk_share, &bytes[2], third.data(), &bytes[1]);
    }
    buffer<char> second(bytes[1], stream());
    with(cusparseSpGEMM_compute, &bytes[1], second.data());
    std::int64_t size[3] = {};
    check(cusparseSpMatGetSize(c, &size[0], &size[1], &size[2]));
    out.column_indices = buffer<int>(size[2], stream());
    out.values = buffer<double>(size[2], stream());
    check(cusparseCsrSetPointers(c, out.row_offsets.data(), out.column_indices.data(),
                                 out.values.data()));
    with(cusparseSpGEMM_copy);
    check(cudaStreamSynchronize(stream()));
    result = cubby::detail::sparse::adopt(std::move(out), a.rows(), b.cols());
  }

  matrix<double> result;

 private:
  template <class Function, class... Rest>
  void with(Function function, Rest... rest) {
    const double alpha = 1;
    const double beta = 0;
    check(function(cusparse(), CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_OPERATION_NON_TRANSPOSE,
                   &alpha, a_.get(), b_.get(), &beta, c_.get(), CUDA_R_64F, algorithm_,
                   state_.get(), rest...));
  }

  cubby::cusparse_descriptor a_, b_, c_;
  cusparseSpGEMMAlg_t algorithm_;
  std::unique_ptr<cusparseSpGEMMDescr, decltype(&cusparseSpGEMM_destroyDescr)> state_{
      nullptr, cusparseSpGEMM_destroyDescr};
};

void require_near(const matrix<double>& ours, const matrix<double>& theirs) {
  require(ours.nnz() == theirs.nnz(), "the entry count");
  require_equal(ours.row_offsets().data(), theirs.row_offsets().data(), ours.rows() + 1,
                "the offsets");
  require_equal(ours.column_indices().data(), theirs.column_indices().data(), ours.nnz(),
                "the columns");
  require_all(
      ours.nnz(),
      [x = ours.values().data(), y = theirs.values().data()]
      __device__(std::size_t i) { return fabs(x[i] - y[i]) <= 1e-10 * y[i]; },
      "the values");
}

/// With `is_galerkin`, the product is B' A B.
results product_case(const matrix<double>& a, const matrix<double>& b, bool is_galerkin) {
  const int repeats = a.nnz() < 1 << 18 ? 21 : 3;
  matrix<double> ours;
  const auto multiply = [&] {
    ours = is_galerkin ? cubby::galerkin_product(a, b, stream()) : cubby::spgemm(a, b, stream());
  };
  results times{{"cubby", wall_ms(multiply, [&] { ours = {}; }, repeats)}};
  const std::size_t result_bytes = bytes_of(ours);
  const auto all_bytes = static_cast<double>(bytes_of(a) + bytes_of(b) + result_bytes);
  times["limit"] = copy_floor_ms(bytes_of(a) + bytes_of(b) + result_bytes);
  ours = {};
  // A view has no resource of its own.
  const double peak = peak_pool_bytes([&] {
    ours = is_galerkin ? cubby::galerkin_product(a.view(), b, stream())
                       : cubby::spgemm(a.view(), b, stream());
  });
  times["scratch"] = (peak - static_cast<double>(result_bytes)) / all_bytes;

  const auto time_plan = [&](const auto& plan) {
    buffer<double> values(plan.nnz(), stream());
    times["plan"] =
        wall_ms([&] { plan.run(a.values(), b.values(), values, stream()); }, [] {}, repeats);
    require_equal(values.data(), std::as_const(ours).values().data(), values.size(),
                  "the plan's values");
  };
  is_galerkin ? time_plan(cubby::galerkin_plan(a, b, stream()))
              : time_plan(cubby::spgemm_plan(a, b, stream()));

  for (const auto algorithm : {CUSPARSE_SPGEMM_ALG1, CUSPARSE_SPGEMM_ALG2, CUSPARSE_SPGEMM_ALG3}) {
    matrix<double> theirs;
    const auto peer = [&] {
      theirs = cusparse_product(a, b, algorithm).result;
      if (is_galerkin)
        theirs = cusparse_product(cubby::transpose(b, stream()), theirs, algorithm).result;
    };
    try {
      const double time = wall_ms(peer, [&] { theirs = {}; }, repeats == 3 ? 1 : repeats);
      times["cusparse"] = std::min(times.emplace("cusparse", time).first->second, time);
    } catch (const std::exception&) {
      continue;  // It has run out of memory, or of its own resources.
    }
    require_near(ours, theirs);
  }
  return times;
}

/// Each point of a cube belongs to a block of 2 x 2 x 2.
struct aggregate_rows {
  int side;
  [[nodiscard]] static __device__ int length(int) { return 1; }
  [[nodiscard]] __device__ int column(int row, int) const {
    return row % side / 2 + side / 2 * (row / side % side / 2 + side / 2 * (row / side / side / 2));
  }
};

matrix<double> stencil(int side, bool diagonals) {
  return generate_matrix<double>(side * side * side, stencil_rows{side, diagonals});
}

matrix<double> aggregation(int side) {
  const std::size_t size = std::size_t{1} * side * side * side;
  return {size, size / 8,
          generate_matrix<double>(static_cast<int>(size), aggregate_rows{side}).release(),
          stream()};
}

void add_square(const std::string& name, const std::function<matrix<double>()>& make) {
  add_case(name, [=] {
    const auto a = make();
    return product_case(a, a, false);
  });
}

}  // namespace

void add_product_cases() {
  add_square("spgemm/7-point stencil, 16^3", [] { return stencil(16, false); });
  add_square("spgemm/7-point stencil, 160^3", [] { return stencil(160, false); });
  add_square("spgemm/27-point stencil, 96^3", [] { return stencil(96, true); });
  add_square("spgemm/27-point stencil, 160^3", [] { return stencil(160, true); });
  add_square("spgemm/band of 27",
             [] { return generate_matrix<double>(mega, band_rows{mega, 13}); });
  add_square("spgemm/random, 8 a row",
             [] { return generate_matrix<double>(2 * mega, random_rows{2 * mega, 8}); });
  add_square("spgemm/random, 32 a row",
             [] { return generate_matrix<double>(mega / 8, random_rows{mega / 8, 32}); });
  add_square("spgemm/R-MAT, scale 16, 16 a row", [] { return rmat<double>(16); });
  add_square("spgemm/R-MAT, scale 18, 8 a row", [] { return rmat<double>(18, 8); });
  add_case("spgemm/one full row, others 3", [] {
    return product_case(
        generate_matrix<double>(2 * mega, random_rows{2 * mega, 3, random_rows::lengths::one_full}),
        generate_matrix<double>(2 * mega, random_rows{2 * mega, 3}), false);
  });
  add_case("spgemm/X'X, 50,000 x 5,000 at 5%", [] {
    auto arrays = generate_matrix<double>(50'000, random_rows{5000, 250}).release();
    const matrix<double> x(50'000, 5000, std::move(arrays), stream());
    return product_case(cubby::transpose(x, stream()), x, false);
  });
  for (const bool is_galerkin : {false, true}) {
    const std::string name = is_galerkin ? "spgemm/P' A P, " : "spgemm/A P, ";
    add_case(name + "7-point, aggregates of 8",
             [=] { return product_case(stencil(160, false), aggregation(160), is_galerkin); });
    add_case(name + "27-point, smoothed aggregates", [=] {
      const auto a = stencil(96, true);
      return product_case(a, cubby::spgemm(a, aggregation(96), stream()), is_galerkin);
    });
  }
  for (const std::string& path : matrix_files()) {
    const shape<double> file = shape_in_file(path);
    add_case("spgemm_small/" + file.name, [=] {
      const auto a = file.make().first;
      return a.rows() == a.cols() ? product_case(a, a, false)
                                  : product_case(a, cubby::transpose(a, stream()), false);
    });
  }
}

}  // namespace bench
