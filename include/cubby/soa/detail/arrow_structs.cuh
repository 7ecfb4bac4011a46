// Fills in the structs of Arrow's C data interface, whichever header defines them.
#pragma once

#include <cubby/soa/detail/arrow_columns.cuh>

namespace cubby::detail {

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
      hand_over(std::move(node), *addresses_.back());
    }
  }

  static void hand_over(std::unique_ptr<arrow_node> node, Struct& to) noexcept {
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

}  // namespace cubby::detail
