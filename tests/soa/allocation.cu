#include "soa/tracks.cuh"
#include "support/allocation.cuh"

namespace tracks {

/// The members of Arrow's structs that an export sets.
struct arrow_schema {
  const char* format;
  const char* name;
  std::int64_t n_children;
  arrow_schema** children;
  void (*release)(arrow_schema*);
  void* private_data;
};

struct arrow_array {
  std::int64_t length;
  std::int64_t n_buffers;
  std::int64_t n_children;
  const void** buffers;
  arrow_array** children;
  void (*release)(arrow_array*);
  void* private_data;
};

struct arrow_device_array {
  arrow_array array;
  std::int64_t device_id;
  std::int32_t device_type;
  void* sync_event;
};

template <class Space>
struct soa_state {
  explicit soa_state(const test::context<Space>& on) : on(on) {}
  [[nodiscard]] auto contents() const {
    on.wait();  // A copy into `on_host` may still be on its way.
    return std::tuple(ids_of(on, rows), ids_of(on, out), ids_of(on_host));
  }

  const test::context<Space>& on;
  cudaStream_t stream = on.stream;
  container<Space> rows = cubby::sort_by<id>(make(on, 40, roomy(50)), stream);
  container<Space> out = make(on, 1, roomy(50));
  container<host_space> on_host = cubby::to_host(out, stream);
  cubby::buffer<int, Space> indices = on.put({7, 3, 7});
};

HEAVY_TEST_IN_BOTH_SPACES("structures of arrays survive each failed allocation") {
  const test::allocation_check<TestType, soa_state<TestType>> check;
  check("soa", [](auto& s) { s.out = container<TestType>(roomy(5), s.stream); });
  check("filter", [](auto& s) { s.out = cubby::filter(s.rows, energetic{}, s.stream); });
  check("filter_async", [](auto& s) { cubby::filter_async(s.rows, energetic{}, s.out, s.stream); });
  check("gather", [](auto& s) { s.out = cubby::gather(s.rows, s.indices, s.stream); });
  check("gather_async", [](auto& s) { cubby::gather_async(s.rows, s.indices, s.out, s.stream); });
  check("sort_by", [](auto& s) { s.out = cubby::sort_by<id>(s.rows, s.stream); });
  check("sort_by_async", [](auto& s) { cubby::sort_by_async<id>(s.rows, s.out, s.stream); });
  check("segment_offsets",
        [](auto& s) { static_cast<void>(cubby::segment_offsets<flag>(s.rows, s.stream)); });
  check("export_arrow", [](auto& s) {
    arrow_schema schema{};
    arrow_device_array batch{};
    cubby::export_arrow<id, hits, event>(s.out, {"id", "hits", "event"}, &schema, &batch, s.stream);
    schema.release(&schema);
    batch.array.release(&batch.array);
  });
  check("together", [](auto& s) {
    s.on_host = std::get<1>(cubby::to_host(cubby::together(s.out, s.rows), s.stream));
  });
  check("to_host", [](auto& s) { s.on_host = cubby::to_host(s.rows, s.stream); });
  check("to_host_async", [](auto& s) { s.on_host = cubby::to_host_async(s.rows, s.stream).get(); });
}

}  // namespace tracks
