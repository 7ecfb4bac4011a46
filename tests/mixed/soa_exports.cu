// A library that exports a container, for tests/soa/test_exports.py to load.
#include <arrow/c/abi.h>
#include <arrow/c/dlpack_abi.h>

#include <cubby/soa.cuh>

namespace exports {

enum class charge : std::int8_t { negative = -1, positive = 1 };
struct letters {
  char text[3];
};

struct id : cubby::column<std::uint32_t> {};
struct sign : cubby::column<charge> {};
struct good : cubby::column<bool> {};
struct label : cubby::column<letters> {};
struct position : cubby::array_column<float, 2> {};
struct hits : cubby::jagged_column<double> {};
struct event : cubby::container_scalar<std::int64_t> {};
using layout = cubby::layout<id, sign, good, label, position, hits, event>;

/// Counts the bytes that are in use.
template <class Space>
struct counting_resource final : cubby::memory_resource<Space> {
  void* allocate(std::size_t bytes, cuda::stream_ref stream) override {
    live_bytes += bytes;
    return upstream->allocate(bytes, stream);
  }
  void deallocate(void* memory, std::size_t bytes, cuda::stream_ref stream) noexcept override {
    live_bytes -= bytes;
    upstream->deallocate(memory, bytes, stream);
  }
  cubby::resource_ptr<Space> upstream = cubby::default_resource<Space>();
  static inline std::atomic<std::size_t> live_bytes{0};
};

/// With `gaps`, only the second half of the rows is kept.
template <class Space>
cubby::soa<layout, Space> make(unsigned count, bool gaps) {
  cubby::host_soa<layout> rows({count, 4 * count});
  rows.get<event>() = -7;
  for (unsigned i = 0; i < count; ++i) {
    const auto row = rows.view().append(i % 4);
    row.get<id>() = i;
    row.get<sign>() = i % 2 == 0 ? charge::negative : charge::positive;
    row.get<good>() = i % 3 == 0;
    row.get<label>() = {{'a', 'b', static_cast<char>('0' + i % 10)}};
    row.get<position>() = {0.5F * i, 1};
    for (double& hit : row.get<hits>()) hit = i;
  }
  // A view that starts late takes all the elements along, so its rows do not begin at the first.
  return cubby::copy_to<Space>(rows.view().rows(gaps ? count / 2 : 0, count),
                               std::make_shared<counting_resource<Space>>());
}

template <class Use>
auto in_space([[maybe_unused]] bool on_gpu, const Use& use) {
#ifdef __CUDACC__
  if (on_gpu) return use(cubby::device_space{});
#endif
  return use(cubby::host_space{});
}

}  // namespace exports

// Each container is destroyed before its export is read.
extern "C" {

bool has_gpu() {
  return exports::in_space(true, [](auto space) {
    if constexpr (std::is_same_v<decltype(space), cubby::host_space>) {
      return false;
    } else {
      return cubby::device_available();
    }
  });
}

std::size_t live_bytes() {
  return exports::counting_resource<cubby::host_space>::live_bytes +
         exports::counting_resource<cubby::device_space>::live_bytes;
}

/// Returns whether the jagged column's elements were shared.
bool export_rows(bool on_gpu, unsigned count, bool gaps, ArrowSchema* schema,
                 ArrowDeviceArray* array) {
  return exports::in_space(on_gpu, [&](auto space) {
    const auto rows = exports::make<decltype(space)>(count, gaps);
    cubby::export_arrow(rows, {"id", "sign", "good", "label", "position", "hits", "event"}, schema,
                        array);
    return array->array.children[5]->children[0]->buffers[1] ==
           rows.view().template storage<exports::hits>().data();
  });
}

void export_two_fields(unsigned count, ArrowSchema* schema, ArrowArray* array) {
  cubby::export_arrow<exports::hits, exports::id>(exports::make<cubby::host_space>(count, false),
                                                  {"hits", "id"}, schema, array);
}

void* export_positions(bool on_gpu, unsigned count) {
  return exports::in_space(on_gpu, [&](auto space) {
    return cubby::export_dlpack<exports::position, DLManagedTensorVersioned>(
        exports::make<decltype(space)>(count, false));
  });
}

/// Returns the flags of a tensor from a const container, or from a mutable one.
std::uint64_t flags_of_export(bool is_const) {
  using exports::id;
  auto rows = exports::make<cubby::host_space>(1, false);
  auto* tensor = is_const ? cubby::export_dlpack<id, DLManagedTensorVersioned>(std::as_const(rows))
                          : cubby::export_dlpack<id, DLManagedTensorVersioned>(rows);
  const std::uint64_t flags = tensor->flags;
  tensor->deleter(tensor);
  return flags;
}

/// Returns how many of an Arrow export and a DLPack one are refused after an overflow.
int refusals_after_overflow(bool on_gpu) {
  return exports::in_space(on_gpu, [&](auto space) {
    using layout = cubby::layout<exports::id>;
    const auto overfull = [&] {
      cubby::soa<layout, decltype(space)> one_row(1);
      const auto two_rows = exports::make<decltype(space)>(2, false);
      cubby::sort_by_async<exports::id>(two_rows.view().template select<exports::id>(), one_row);
      return one_row;
    };
    int refusals = 0;
    ArrowSchema schema;
    ArrowDeviceArray array;
    try {
      cubby::export_arrow(overfull(), {"id"}, &schema, &array);
    } catch (const cubby::capacity_error&) {
      ++refusals;
    }
    try {
      static_cast<void>(cubby::export_dlpack<exports::id, DLManagedTensor>(overfull()));
    } catch (const cubby::capacity_error&) {
      ++refusals;
    }
    return refusals;
  });
}

void* export_signs(bool on_gpu, unsigned count) {
  return exports::in_space(on_gpu, [&](auto space) {
    return cubby::export_dlpack<exports::sign, DLManagedTensor>(
        exports::make<decltype(space)>(count, false));
  });
}
}
