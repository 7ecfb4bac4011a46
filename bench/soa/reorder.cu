#include "soa/clusters.cuh"

namespace bench {

struct is_odd {
  template <class Row>
  __device__ bool operator()(const Row& row) const {
    return row.template get<strip::detector_id>() % 2 != 0;
  }
};

/// Wall time, with the launches and one wait. The limit is an empty kernel and that wait.
results reorder_case(std::size_t rows, std::size_t room) {
  const auto clusters = make_clusters(rows, room);
  cubby::strip_clusters<> out({room, room * strips}, stream());
  const auto time = [&](const action& queue) {
    return wall_ms(
        [&] {
          queue();
          check(cudaStreamSynchronize(stream()));
        },
        [] {}, rows > capacity ? 7 : 201);
  };
  const action filter = [&] { cubby::filter_async(clusters, is_odd{}, out, stream()); };
  const action sort = [&] { cubby::sort_by_async<strip::detector_id>(clusters, out, stream()); };
  const results times{{"limit", time([] { for_each_index(1, [] __device__(std::size_t) {}); })},
                      {"filter", time(filter)},
                      {"replayed", replay_ms(sort, [] {})},
                      {"cubby", time(sort)}};
  require(out.size(stream()) == rows, "the row count");
  require_all(
      rows,
      [view = out.view()] __device__(std::size_t i) {
        const u32 id = view[i].get<strip::detector_id>();
        return (i == 0 || view[i - 1].get<strip::detector_id>() <= id) &&
               view[i].get<strip::adcs>()[strips - 1] == static_cast<std::uint8_t>(id);
      },
      "the sorted rows");
  return times;
}

struct number : cubby::column<u32> {};

/// With one column, the sort itself takes most of the time.
results one_column_case(std::size_t rows) {
  cubby::soa<cubby::layout<number>> numbers(rows, stream());
  cubby::soa<cubby::layout<number>> out(rows, stream());
  numbers.resize(rows, stream());
  for_each_index(rows, [view = numbers.view(), seed = fresh_seed()] __device__(std::size_t i) {
    view[i].get<number>() = static_cast<u32>(mix(seed + i));
  });
  return {{"cubby", event_ms([&] { cubby::sort_by_async<number>(numbers, out, stream()); })}};
}

void add_reorder_cases() {
  for (const auto& [rows, room] : {std::pair<std::size_t, std::size_t>{1000, capacity},
                                   {20'000, capacity},
                                   {capacity, capacity},
                                   {1000, 100 * capacity},
                                   {2 * capacity, 2 * capacity},
                                   {100 * capacity, 100 * capacity}}) {
    add_case(message("reorder/", rows, " live rows of ", room),
             [live = rows, most = room] { return reorder_case(live, most); });
  }
  for (const std::size_t rows : {225'000, 1'000'000, 50'000'000})
    add_case(message("reorder/", rows, " rows of one column"),
             [=] { return one_column_case(rows); });
  for (const auto& [name, counter] : {std::pair{"sort_by", "cubby"}, {"filter", "filter"}}) {
    add_scaling_case(message(name, ", 2 million rows"), [chosen = counter](std::size_t factor) {
      return reorder_case(factor * 10 * capacity, factor * 10 * capacity).at(chosen);
    });
  }
}

}  // namespace bench
