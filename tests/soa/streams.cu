#ifdef __CUDACC__
#include "soa/tracks.cuh"
#include "support/streams.cuh"

namespace tracks {

struct numbered {
  int number;
};

TEST_CASE("structures of arrays keep the stream discipline", "[heavy]") {
  const test::gpu on = test::on_each_stream();
  const cudaStream_t s = on.stream;
  container<device_space> rows(roomy(5000), s);
  container<device_space> out(roomy(5000), s);
  auto numbers = on.filled(3, 0);
  const auto ids_in = [](int round) {
    return test::sequence(std::array{9, 4000, 0, 17}[round], 100 * round);
  };
  const auto feed = [&](int round) {
    rows.clear_async(s);
    on.for_each_index(ids_in(round).size(), append_track<device_space>{rows.view(), 100 * round});
    test::count_from(on, round, numbers);
  };
  const auto check = [&](const char* name, const std::function<void()>& queue,
                         const std::function<test::comparison(int)>& is_right) {
    test::check_async(on, name, feed, queue, is_right);
  };

  check("clear", [&] { rows.clear_async(s); }, [&](int) { return test::equal(rows.size(s), 0); });
  check(
      "sort_by", [&] { cubby::sort_by_async<id>(rows, out, s); },
      [&](int round) { return test::equal(ids_of(on, out), ids_in(round)); });
  check(
      "filter", [&] { cubby::filter_async(rows, energetic{}, out, s); },
      [&](int) {
        auto kept = ids_of(on, rows);
        kept.erase(
            std::remove_if(kept.begin(), kept.end(), [](int n) { return energy_of(n) <= 0; }),
            kept.end());
        return test::equal(ids_of(on, out), kept);
      });
  check(
      "gather", [&] { cubby::gather_async(rows, numbers, out, s); },
      [&](int round) {
        const auto all = ids_of(on, rows);
        CHECK(out.dropped(s) == (all.empty() ? 3U : 0U));
        return test::equal(ids_of(on, out),
                           (all.empty() ? all : std::vector(&all[round], &all[round + 3])));
      });

  auto offsets = on.filled(5001, 0);
  auto segments = on.filled<std::size_t>(1);
  check(
      "segment_offsets", [&] { cubby::segment_offsets_async<id>(rows, offsets, segments, s); },
      [&](int round) { return test::equal(on.get(segments)[0], ids_in(round).size()); });

  const cubby::struct_map members(cubby::member<id>(&numbered::number));
  auto structs = on.filled(5000, 0);
  const auto as_structs = [](cubby::buffer<int>& from) {
    return cubby::span<numbered>(reinterpret_cast<numbered*>(from.data()), from.size());
  };
  check(
      "from_structs", [&] { cubby::from_structs_async(as_structs(numbers), members, out, s); },
      [&](int round) { return test::equal(on.get(out.get<id>(s)), test::sequence(3, round)); });
  check(
      "to_structs", [&] { cubby::to_structs_async(rows, members, as_structs(structs), s); },
      [&](int round) {
        return test::equal(test::sorted(on.get(structs.view().subspan(0, rows.size(s)))),
                           ids_in(round));
      });

  container<host_space> reused(roomy(5000), cubby::pinned_resource());
  const auto is_whole = [&](int round, const container<host_space>& copy) {
    return test::equal(test::sorted(ids_of(copy)), ids_in(round));
  };
  check(
      "to_host_async, into a container", [&] { cubby::to_host_async(rows, reused, s); },
      [&](int round) { return is_whole(round, reused); });
  container<host_space> other(roomy(5000), cubby::pinned_resource());
  check(
      "to_host_async, together",
      [&] { cubby::to_host_async(cubby::together(rows, rows), cubby::together(reused, other), s); },
      [&](int round) { return is_whole(round, reused) && is_whole(round, other); });
  check(
      "to_device_async",
      [&] {
        cubby::to_host_async(rows, reused, s);
        cubby::to_device_async(reused, out, s);
      },
      [&](int round) { return test::equal(test::sorted(ids_of(on, out)), ids_in(round)); });
  test::check_transfer(on, feed, [&] { return cubby::to_host_async(rows, s); }, is_whole);
  test::check_transfer(
      on, feed, [&] { return cubby::to_host_async<id>(rows, s); },
      [&](int round, const auto& copy) {
        return test::equal(test::sorted(on.get(copy.template get<id>())), ids_in(round));
      });
}

TEST_CASE("set_stream rebinds a structure of arrays") {
  test::check_set_stream([](const auto& resource, cudaStream_t stream) {
    return container<device_space>(roomy(9), resource, stream);
  });
}

}  // namespace tracks
#endif
