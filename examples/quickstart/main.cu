// Insert, lookup, geam and a transfer to the host: each checked, and timed once warm.
#include <vector>

#include <cubby/cubby.cuh>

#include "example.cuh"

namespace {

namespace strip = cubby::strip;
using example::expect;

/// The least of four runs: the first loads kernels and fills the pools, and any may be interrupted.
template <class Prepare, class Work>
double least_seconds(const Prepare& prepare, const Work& work) {
  std::array<double, 4> runs{};
  for (double& seconds : runs) {
    prepare();
    const example::stopwatch watch;
    work();
    seconds = watch.seconds();
  }
  return *std::min_element(runs.begin(), runs.end());
}

void report(const char* operation, std::size_t count, const char* items, double seconds) {
  std::printf("%-9s %10zu %-22s %9.3f ms %10.1f M/s  checked\n", operation, count, items,
              1e3 * seconds, 1e-6 * static_cast<double>(count) / seconds);
}

template <class Space>
void insert_and_look_up(std::uint32_t count) {
  std::vector<std::uint32_t> host_keys(count);
  std::vector<float> host_values(count);
  for (std::uint32_t i = 0; i < count; ++i) {
    host_keys[i] = i * 2654435761U;
    host_values[i] = static_cast<float>(i % 1000);
  }
  const auto keys = cubby::copy_to<Space>(host_keys);
  const auto values = cubby::copy_to<Space>(host_values);

  cubby::hash_map<std::uint32_t, float, Space> map(count);
  std::size_t added = 0;
  const double inserting =
      least_seconds([&] { map.clear(); }, [&] { added = map.insert(keys, values); });
  expect(added == count, "the number of keys added");
  report("insert", count, "key-value pairs", inserting);

  cubby::buffer<float, Space> found(count);
  const double looking = least_seconds([] {}, [&] { map.lookup(keys, found, /*missing=*/-1.0F); });
  const auto on_host = cubby::to_host(found);
  expect(std::equal(on_host.begin(), on_host.end(), host_values.begin()), "the values found");
  report("lookup", count, "keys", looking);
}

/// The second-difference matrix, formed as S + S' where S has -1 on the diagonal and 1 above it.
template <class Space>
void add_matrices(int size) {
  std::vector<int> offsets{0};
  std::vector<int> columns;
  std::vector<double> values;
  for (int row = 0; row < size; ++row) {
    for (int column = row; column < std::min(row + 2, size); ++column) {
      columns.push_back(column);
      values.push_back(column == row ? -1 : 1);
    }
    offsets.push_back(static_cast<int>(columns.size()));
  }
  const cubby::csr_matrix<double, int, Space> a(size, size, offsets, columns, values);
  const auto b = cubby::transpose(a);

  cubby::csr_matrix<double, int, Space> c;
  const double adding = least_seconds([&] { c = {}; }, [&] { c = cubby::geam(1.0, a, 1.0, b); });
  const auto sum = cubby::to_host(c);
  expect(sum.nnz() == 3 * sum.rows() - 2, "the number of entries");
  for (std::size_t i = 0; i < sum.nnz(); ++i) {
    expect(sum.values()[i] == (i % 3 == 0 ? -2 : 1), "a value");
    expect(static_cast<std::size_t>(sum.column_indices()[i]) == i / 3 + (i % 3 == 1 ? 1 : 0),
           "a column");
  }
  report("geam", a.nnz() + b.nnz(), "matrix entries", adding);
}

/// A kernel's body: every tenth channel has a cluster, and only the device counts them.
template <class Space>
struct find_clusters {
  cubby::soa_view<strip::cluster_layout, Space> clusters;

  __host__ __device__ void operator()(std::size_t channel) const {
    if (channel % 10 != 0) return;
    const auto cluster =
        strip::append(clusters, static_cast<std::uint32_t>(channel), /*first=*/7, /*strips=*/3);
    if (!cluster) return;
    for (std::uint8_t& adc : cluster.template get<strip::adcs>()) adc = channel % 200;
    cluster.template get<strip::charge>() = static_cast<float>(3 * (channel % 200));
    cluster.template get<strip::barycentre>() = 8.5F;
    cluster.template get<strip::accepted>() = true;
  }
};

template <class Space>
void bring_clusters_home() {
  cubby::strip_clusters<Space> clusters({/*rows=*/200'000, /*ADC values=*/1'000'000});
  cubby::for_each_index_async<Space>(200'000, find_clusters<Space>{clusters.view()});

  cubby::strip_clusters<cubby::host_space> on_host;
  const double moving =
      least_seconds([&] { on_host = {}; }, [&] { on_host = cubby::to_host_async(clusters).get(); });
  expect(on_host.size() == 20'000, "the number of clusters");
  for (std::size_t i = 0; i < on_host.size(); ++i) {
    expect(on_host[i].get<strip::adcs>()[2] == on_host[i].get<strip::detector_id>() % 200,
           "an ADC value");
  }
  report("to host", on_host.size(), "live rows of 200000", moving);
}

}  // namespace

int main() {
  std::printf("cubby %d.%d.%d\n", CUBBY_VERSION_MAJOR, CUBBY_VERSION_MINOR, CUBBY_VERSION_PATCH);
  std::fflush(stdout);
  return example::run_in_best_space([](auto space) {
    using Space = decltype(space);
    constexpr int scale = example::on_gpu<Space> ? 10 : 1;
    insert_and_look_up<Space>(scale * 4'000'000);
    add_matrices<Space>(scale * 1'000'000);
    bring_clusters_home<Space>();
  });
}
