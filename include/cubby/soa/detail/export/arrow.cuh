// Fills in the structs of Arrow's C data interface, whichever header defines them.
#pragma once

#include <cubby/soa/detail/export/arrow_columns.cuh>

namespace cubby::detail::columnar {

template <class Struct>
using format_member = decltype(Struct::format);

/// What an `ArrowSchema` or an `ArrowArray` points to. A consumer may move a child out and release
/// it later, so each struct has a node of its own, and each array's node shares the memory.
template <class Struct>
class arrow_node {
 public:
  arrow_node(const arrow_column& column, const std::shared_ptr<const void>& memory)
      : column_{column.format, column.name, column.length, column.buffers, {}}, memory_(memory) {
    children_.reserve(column.children.size());
    addresses_.reserve(column.children.size());
    for (const arrow_column& child : column.children) {
      auto node = std::make_unique<arrow_node>(child, memory);
      addresses_.push_back(&children_.emplace_back().exported);
      export_to(std::move(node), *addresses_.back());
    }
  }

  static void export_to(std::unique_ptr<arrow_node> node, Struct& to) noexcept {
    to = {};
    if constexpr (detected<format_member, Struct>) {
      to.format = node->column_.format.c_str();
      to.name = node->column_.name.c_str();
    } else {
      to.length = static_cast<std::int64_t>(node->column_.length);
      to.n_buffers = static_cast<std::int64_t>(node->column_.buffers.size());
      to.buffers = node->column_.buffers.data();
    }
    to.n_children = static_cast<std::int64_t>(node->addresses_.size());
    to.children = node->addresses_.data();
    to.private_data = node.release();
    to.release = [](Struct* self) {
      delete static_cast<arrow_node*>(self->private_data);
      self->release = nullptr;
    };
  }

 private:
  struct child_struct {
    child_struct() = default;
    child_struct(child_struct&& other) noexcept : exported(std::exchange(other.exported, {})) {}
    ~child_struct() {
      if (exported.release != nullptr) exported.release(&exported);
    }

    Struct exported{};
  };

  arrow_column column_;
  std::shared_ptr<const void> memory_;
  std::vector<child_struct> children_;
  std::vector<Struct*> addresses_;
};

template <class Array>
using sync_event_member = decltype(Array::sync_event);

template <class Space>
struct exported_memory {
  std::vector<buffer<std::byte, Space>> buffers;
  event_pool::event owned_event{nullptr, {}};
  cudaEvent_t event{};
};

template <class... Fields, class Layout, class Space, class Schema, class Array>
void fill_arrow_structs(const soa<Layout, Space>& source, const std::vector<std::string>& names,
                        Schema* schema, Array* array, cuda::stream_ref stream) {
  constexpr bool has_device = detected<sync_event_member, Array>;
  static_assert(
      has_device || !is_device<Space>,
      "cubby: an ArrowArray is in host memory; call to_host first, or give an ArrowDeviceArray");
  const call<Space> call("cubby::export_arrow", source.device(), stream);
  if (schema == nullptr || array == nullptr) call.fail("the schema or the array is null");
  const auto storage = [all = storage_of(call, "the source", source)] {
    if constexpr (sizeof...(Fields) == 0) {
      return all;
    } else {
      return all.template select<Fields...>();
    }
  }();
  std::size_t fields = 0;
  storage.for_each_field([&](auto, const auto&) { ++fields; });
  call.check_length("names", names.size(), fields);

  arrow_column batch{"+s", "", source.size(stream), {nullptr}, {}};
  arrow_columns<Space> columns(call, access::memory(source), batch.length);
  storage.for_each_field([&](auto, const auto& column) {
    batch.children.push_back(columns.of(column, names[batch.children.size()]));
  });
  const auto memory = std::make_shared<exported_memory<Space>>();
  memory->buffers = columns.release();
  if constexpr (is_device<Space>) {
    memory->owned_event = call.context().events.record(call.stream());
    memory->event = memory->owned_event.get();
  }

  auto& plain = [&]() -> auto& {
    if constexpr (has_device) {
      return array->array;
    } else {
      return *array;
    }
  }();
  using array_node = arrow_node<remove_cvref_t<decltype(plain)>>;
  auto types = std::make_unique<arrow_node<Schema>>(batch, nullptr);
  auto values = std::make_unique<array_node>(batch, memory);
  if constexpr (has_device) {
    *array = {};
    array->device_id = source.device();
    array->device_type = device_type_of<Space>;
    array->sync_event = is_device<Space> ? &memory->event : nullptr;
  }
  arrow_node<Schema>::export_to(std::move(types), *schema);
  array_node::export_to(std::move(values), plain);
}

}  // namespace cubby::detail::columnar
