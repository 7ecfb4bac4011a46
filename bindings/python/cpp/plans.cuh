// Hides the type of a plan that computes the values of a fixed pattern.
#pragma once

#include "matrix.cuh"

namespace binding {

struct run_arguments {
  const std::optional<array>& scalars;
  const std::vector<array>& values;
  const array& out;
  cudaStream_t stream;
};

template <class Plan, class Run>
class typed_plan final : public sparse_plan {
  using Index = typename Plan::index_type;

 public:
  typed_plan(Plan plan, Run run) : plan_(std::move(plan)), run_(run) {
    // It may outlive the stream.
    plan_.set_stream(cudaStream_t{});
  }

  [[nodiscard]] std::size_t nnz() const override { return plan_.nnz(); }

  [[nodiscard]] std::string index_dtype() const override {
    return sizeof(Index) == 4 ? "int32" : "int64";
  }

  void copy_pattern_async(const array& offsets, const array& columns,
                          const context& ctx) const override {
    using target = cubby::span<Index, typename Plan::space_type>;
    const auto copy = [&](const auto& from, const array& to) {
      cubby::copy_async(from, target(static_cast<Index*>(to.data), to.size()), stream_of(ctx));
    };
    in_space(ctx.device, [&](auto) {
      copy(plan_.row_offsets(), offsets);
      copy(plan_.column_indices(), columns);
    });
  }

  void run(const std::optional<array>& scalars, const std::vector<array>& values, const array& out,
           const context& ctx) const override {
    run_(plan_, run_arguments{scalars, values, out, stream_of(ctx)});
  }

 private:
  Plan plan_;
  Run run_;
};

/// `run` takes the plan and `run_arguments`.
template <class Plan, class Run>
std::unique_ptr<sparse_plan> boxed(Plan plan, Run run) {
  return std::make_unique<typed_plan<Plan, Run>>(std::move(plan), run);
}

}  // namespace binding
