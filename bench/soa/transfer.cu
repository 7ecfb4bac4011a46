#include <atomic>

#include "soa/clusters.cuh"

namespace bench {

void require_clusters(const cubby::strip_clusters<cubby::host_space>& clusters, std::size_t rows) {
  require(clusters.size() == rows, "the row count");
  for (std::size_t i = 0; i < rows; ++i) {
    const u32 id = clusters[i].get<strip::detector_id>();
    require(clusters[i].get<strip::charge>() == static_cast<float>(id) &&
                clusters[i].get<strip::adcs>()[strips - 1] == static_cast<std::uint8_t>(id),
            "a row");
  }
}

/// The usual way, into pinned memory that is already there: copy the count, wait, copy seven
/// columns.
double count_then_columns_ms(std::size_t rows) {
  constexpr std::size_t widths[] = {4, 2, 2, 4, 4, 1, row_bytes - 17};
  const auto count = cubby::to_device(std::vector<std::size_t>{rows}, stream());
  const auto columns = generated<char>(
      capacity * row_bytes, [] __device__(std::size_t i) { return static_cast<char>(i); });
  cubby::host_buffer<std::size_t> host_count(1, cubby::pinned_resource(), stream());
  cubby::host_buffer<char> host_columns(columns.size(), cubby::pinned_resource(), stream());
  return wall_ms(
      [&] {
        check(cudaMemcpyAsync(host_count.data(), count.data(), sizeof rows, cudaMemcpyDeviceToHost,
                              stream()));
        check(cudaStreamSynchronize(stream()));
        std::size_t offset = 0;
        for (const std::size_t width : widths) {
          check(cudaMemcpyAsync(host_columns.data() + offset, columns.data() + offset,
                                host_count[0] * width, cudaMemcpyDeviceToHost, stream()));
          offset += capacity * width;
        }
        check(cudaStreamSynchronize(stream()));
      },
      [] {}, 501);
}

/// One pinned copy of `bytes`, waited for.
double pinned_copy_ms(std::size_t bytes, int repeats) {
  const auto from =
      generated<char>(bytes, [] __device__(std::size_t i) { return static_cast<char>(i); });
  cubby::host_buffer<char> to(bytes, cubby::pinned_resource(), stream());
  return wall_ms(
      [&] {
        check(cudaMemcpyAsync(to.data(), from.data(), bytes, cudaMemcpyDeviceToHost, stream()));
        check(cudaStreamSynchronize(stream()));
      },
      [] {}, repeats);
}

double transfer_ms(std::size_t rows, int repeats) {
  const auto clusters = make_clusters(rows);
  cubby::strip_clusters<cubby::host_space> copy;
  const double time = wall_ms([&] { copy = cubby::to_host_async(clusters, stream()).get(); },
                              [&] { copy = {}; }, repeats);
  require_clusters(copy, rows);
  return time;
}

results transfer_case(std::size_t rows) {
  return {{"cubby", transfer_ms(rows, 501)},
          {"two_trips", count_then_columns_ms(rows)},
          {"limit", pinned_copy_ms(rows * row_bytes, 501)}};
}

/// The time an event, with callbacks, and two events in flight on each of four streams.
results sustained_case() {
  constexpr std::size_t rows = 70'000;
  constexpr int events = 1000;
  std::vector<cubby::detail::owned_stream> streams;
  std::vector<cubby::strip_clusters<>> sources;
  for (int i = 0; i < 4; ++i) {
    streams.push_back(cubby::detail::make_stream());
    sources.push_back(make_clusters(rows));
  }
  const double time = wall_ms(
      [&] {
        std::atomic<int> finished{0};
        for (int event = 0; event < events; ++event) {
          while (event - finished >= 8) std::this_thread::yield();
          cubby::to_host_async(sources[event % 4], streams[event % 4].get()).then([&](auto done) {
            ++finished;
            require(done.get().size() == rows, "the row count");
          });
        }
        cubby::drain_transfers();
      },
      [] {}, 5);
  return {{"cubby", time / events}, {"limit", pinned_copy_ms(64 * rows * row_bytes, 7) / 64}};
}

struct x : cubby::column<float> {};
struct y : cubby::column<float> {};
struct z : cubby::column<float> {};
struct radius : cubby::column<float> {};
using points = cubby::layout<x, y, z, radius>;

__global__ void radii_through_view(cubby::soa_view<points> view) {
  const std::size_t i = cubby::detail::grid_thread_rank();
  if (i >= view.size()) return;
  const auto row = view[i];
  row.get<radius>() = norm3df(row.get<x>(), row.get<y>(), row.get<z>());
}

__global__ void radii_through_pointers(const std::size_t* __restrict__ count,
                                       const float* __restrict__ xs, const float* __restrict__ ys,
                                       const float* __restrict__ zs, float* __restrict__ radii) {
  const std::size_t i = cubby::detail::grid_thread_rank();
  if (i < *count) radii[i] = norm3df(xs[i], ys[i], zs[i]);
}

results view_case() {
  constexpr std::size_t rows = 1 << 26;
  cubby::soa<points> container(rows, stream());
  container.resize(rows, stream());
  const auto view = container.view();
  for_each_index(rows, [=, seed = fresh_seed()] __device__(std::size_t i) {
    view[i].get<x>() = view[i].get<y>() = view[i].get<z>() = static_cast<float>(uniform(seed, i));
  });
  const auto count = cubby::to_device(std::vector<std::size_t>{rows}, stream());
  buffer<float> radii(rows, stream());
  results times{
      {"cubby",
       event_ms([&] { radii_through_view<<<rows / 256, 256, 0, stream()>>>(view); }, [] {}, 21)},
      {"limit", event_ms(
                    [&] {
                      radii_through_pointers<<<rows / 256, 256, 0, stream()>>>(
                          count.data(), view.storage<x>().data(), view.storage<y>().data(),
                          view.storage<z>().data(), radii.data());
                    },
                    [] {}, 21)}};
  require_equal<float>(view.storage<radius>().data(), radii.data(), rows, "the radii");
  return times;
}

void add_soa_cases() {
  add_scaling_case("SoA transfer, 200,000 rows",
                   [](std::size_t factor) { return transfer_ms(factor * capacity, 51); });
  for (const std::size_t rows : {1000, 20'000, 200'000}) {
    add_case(message("transfer/", rows, " live rows"), [=] { return transfer_case(rows); });
  }
  add_case("transfer/70000 rows an event on 4 streams", sustained_case);
  add_case("view/a kernel through a view", view_case);
}

}  // namespace bench
