

#include "sparse/spgeam.cuh"

namespace bench {

/// A - 0.5 B by csrgeam2. Its scratch and its output are allocated beforehand, which favours it.
template <class T>
class cusparse_sum {
 public:
  cusparse_sum(const matrix<T>& a, const matrix<T>& b)
      : out{buffer<int>(a.rows() + 1, stream()), buffer<int>(a.nnz() + b.nnz(), stream()),
            buffer<T>(a.nnz() + b.nnz(), stream())},
        a_(a),
        b_(b) {
    check(cusparseCreateMatDescr(&descriptor_));
    std::size_t bytes = 0;
    geam2(cusparseScsrgeam2_bufferSizeExt, cusparseDcsrgeam2_bufferSizeExt, &bytes);
    scratch_ = buffer<char>(bytes, stream());
  }
  ~cusparse_sum() { cusparseDestroyMatDescr(descriptor_); }

  void run() {
    check(cusparseXcsrgeam2Nnz(cusparse(), rows(), cols(), descriptor_, static_cast<int>(a_.nnz()),
                               a_.row_offsets().data(), a_.column_indices().data(), descriptor_,
                               static_cast<int>(b_.nnz()), b_.row_offsets().data(),
                               b_.column_indices().data(), descriptor_, out.row_offsets.data(),
                               &nnz, scratch_.data()));
    geam2(cusparseScsrgeam2, cusparseDcsrgeam2, scratch_.data());
  }

  cubby::csr_arrays<T> out;
  int nnz = 0;

 private:
  [[nodiscard]] int rows() const { return static_cast<int>(a_.rows()); }
  [[nodiscard]] int cols() const { return static_cast<int>(a_.cols()); }

  template <class ForFloat, class ForDouble, class Last>
  void geam2(ForFloat for_float, ForDouble for_double, Last last) {
    const T alpha = 1;
    const T beta = -0.5;
    const auto function =
        std::get<std::is_same_v<T, double> ? 1 : 0>(std::pair(for_float, for_double));
    check(function(cusparse(), rows(), cols(), &alpha, descriptor_, static_cast<int>(a_.nnz()),
                   a_.values().data(), a_.row_offsets().data(), a_.column_indices().data(), &beta,
                   descriptor_, static_cast<int>(b_.nnz()), b_.values().data(),
                   b_.row_offsets().data(), b_.column_indices().data(), descriptor_,
                   out.values.data(), out.row_offsets.data(), out.column_indices.data(), last));
  }

  const matrix<T>& a_;
  const matrix<T>& b_;
  cusparseMatDescr_t descriptor_{};
  buffer<char> scratch_;
};

template <class T>
results geam_case(const matrix<T>& a, const matrix<T>& b) {
  results times;
  cusparse_sum<T> peer(a, b);
  const int repeats = repeats_for_entries(a.nnz() + a.rows());
  times["cusparse"] = times["csrgeam2"] = event_ms([&] { peer.run(); }, [] {}, repeats / 2);

  matrix<T> c;
  times["cubby"] =
      event_ms([&] { c = cubby::geam(1, a, -0.5, b, stream()); }, [&] { c = {}; }, repeats);
  require_same(c, peer.out, peer.nnz);
  if (has_spgeam()) {
    times["spgeam"] = spgeam_ms(a, b, peer.out);
    times["cusparse"] = std::min(times["csrgeam2"], times["spgeam"]);
    require_same(c, peer.out, peer.nnz);
  }

  cubby::pending_csr<T> room(a.rows(), a.cols(), c.nnz(), stream());
  times["async"] = event_ms([&] { cubby::geam_async(1, a, -0.5, b, room, stream()); });
  require_same(room.wait(stream()), peer.out, peer.nnz);
  times["limit"] = copy_floor_ms(bytes_of(a) + bytes_of(b) + bytes_of(c));

  const cubby::geam_plan plan(a, b, stream());
  auto values = random_values<T>(plan.nnz());
  times["plan"] =
      event_ms([&] { plan.run_async(1, a.values(), -0.5, b.values(), values, stream()); });
  require_same(plan.view(values), peer.out, peer.nnz);
  times["plan_limit"] = copy_floor_ms((a.nnz() + b.nnz() + c.nnz()) * sizeof(T));
  times["items"] = static_cast<double>(a.nnz() + b.nnz());
  return times;
}

template <class T>
void add_geam_shapes(const char* group, const std::vector<shape<T>>& all) {
  for (const shape<T>& each : all) {
    add_case(message(group, each.name, "/", type_name<T>()), [each] {
      const auto [a, b] = each.make();
      return geam_case(a, b);
    });
  }
}

double scaled_geam_ms(std::size_t factor) {
  const int size = static_cast<int>(factor) << 20;
  const auto a = generate_matrix<double>(size, random_rows{size, 32});
  const auto b = generate_matrix<double>(size, random_rows{size, 32});
  matrix<double> c;
  const double time = event_ms([&] { c = cubby::geam(1, a, -0.5, b, stream()); }, [&] { c = {}; });
  require(cubby::validate(c, stream()).nnz() > (a.nnz() + b.nnz()) / 100 * 99, "the entry count");
  return time;
}

void add_geam_cases() {
  add_scaling_case("geam, 2^20 random rows of 32", scaled_geam_ms);
  add_geam_shapes("geam/", shapes<double>());
  add_geam_shapes("geam/", shapes<float>());
  add_geam_shapes("geam_small/", small_shapes());
}

}  // namespace bench
