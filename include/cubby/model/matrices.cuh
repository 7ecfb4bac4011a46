#pragma once

#include <cubby/model/sparsity.cuh>
#include <cubby/sparse/matrix.cuh>
#include <cubby/sparse/plan.cuh>

namespace cubby {

/// One system's J, M and M - gamma J, as matrices in `Space` that keep their patterns and
/// addresses. Their values are zero until `update`. It serves one thread and one stream at a time.
template <class T, class Space = device_space>
class model_matrices {
  using call = detail::call<Space>;

 public:
  /// The template arguments, and the types of the matrices and of their plan.
  using value_type = T;
  using space_type = Space;
  using matrix_type = csr_matrix<T, std::int32_t, Space>;
  using plan_type = geam_plan<std::int32_t, Space>;

  /// Allocates the three matrices, and waits.
  explicit model_matrices(const model_sparsity& sparsity, cuda::stream_ref stream = cudaStream_t{})
      : model_matrices(sparsity, nullptr, stream) {}

  /// The same with memory from `resource`.
  model_matrices(const model_sparsity& sparsity, const resource_ptr<Space>& resource,
                 cuda::stream_ref stream = cudaStream_t{})
      : sparsity_(sparsity),
        jacobian_(zeros(patterns().jacobian.csr, resource, stream)),
        mass_(zeros(patterns().mass.csr, resource, stream)),
        plan_(mass_, jacobian_, stream),
        iteration_(plan_.rows(), plan_.cols(), plan_.row_offsets(), plan_.column_indices(),
                   std::vector<T>(plan_.nnz()), resource, stream) {}

  /// Evaluates J and M at (t, u) on the CPU, and uploads their values.
  ///
  /// @param u A contiguous range in host memory, with a `T` for each state.
  /// @throws invalid_argument If the model has another number of states, or has an entry outside
  ///     the patterns there. The matrices are then unchanged.
  template <class Model, class State>
  void update(model_instance<Model>& instance, T t, const State& u,
              cuda::stream_ref stream = cudaStream_t{}) {
    const call call("cubby::model_matrices::update", device(), stream);
    if (jacobian_.rows() != instance.dimensions().states) {
      call.fail("the matrices have ", jacobian_.rows(), " rows, but the model has ",
                instance.dimensions().states, " states");
    }
    auto values = detail::staging_for<T>(call, jacobian_.nnz() + mass_.nnz());
    const auto of_jacobian = values.view().subspan(0, jacobian_.nnz());
    const auto of_mass = values.view().subspan(jacobian_.nnz(), mass_.nnz());
    call.wait();
    detail::u32 bad_row = 0;
    instance.run(call.name(),
                 detail::model::matrix_values<true>{patterns().jacobian.view(), &bad_row}, t, u, "",
                 instance.none, of_jacobian);
    detail::model::check_pattern(call.name(), "J", bad_row);
    instance.run(call.name(), detail::model::matrix_values<false>{patterns().mass.view(), &bad_row},
                 t, instance.none, "", instance.none, of_mass);
    detail::model::check_pattern(call.name(), "M", bad_row);
    call.copy_bytes(jacobian_.values().data(), of_jacobian.data(), of_jacobian.size() * sizeof(T));
    call.copy_bytes(mass_.values().data(), of_mass.data(), of_mass.size() * sizeof(T));
    call.wait();
  }

  /// J and M as of the last `update`.
  [[nodiscard]] const matrix_type& jacobian() const& { return jacobian_; }
  [[nodiscard]] const matrix_type& mass() const& { return mass_; }

  /// The plan for sums of M and J, in that order.
  [[nodiscard]] const plan_type& plan() const& { return plan_; }

  /// On a temporary these move the result out, so that it cannot dangle.
  [[nodiscard]] matrix_type jacobian() && { return std::move(jacobian_); }
  [[nodiscard]] matrix_type mass() && { return std::move(mass_); }
  [[nodiscard]] plan_type plan() && { return std::move(plan_); }

  /// A const temporary cannot be moved from.
  void jacobian() const&& = delete;
  void mass() const&& = delete;
  void plan() const&& = delete;

  /// Forms M - gamma J with one kernel, from the values of the last `update`.
  ///
  /// @return A matrix of this object's, which the next call overwrites.
  const matrix_type& iteration_matrix(T gamma, cuda::stream_ref stream = cudaStream_t{}) & {
    plan_.run(T{1}, mass_.values(), -gamma, jacobian_.values(), iteration_.values(), stream);
    return iteration_;
  }

  /// The same without waiting. Can be captured.
  const matrix_type& iteration_matrix_async(T gamma, cuda::stream_ref stream = cudaStream_t{}) & {
    plan_.run_async(T{1}, mass_.values(), -gamma, jacobian_.values(), iteration_.values(), stream);
    return iteration_;
  }

  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return jacobian_.resource(); }
  [[nodiscard]] int device() const { return jacobian_.device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    detail::set_streams<Space>(stream, jacobian_, mass_, plan_, iteration_);
  }

 private:
  [[nodiscard]] const auto& patterns() const { return *detail::access::memory(sparsity_); }

  static matrix_type zeros(const detail::model::csr_pattern& csr,
                           const resource_ptr<Space>& resource, cuda::stream_ref stream) {
    return {csr.rows(), csr.rows(), csr.offsets, csr.columns, std::vector<T>(csr.columns.size()),
            resource,   stream};
  }

  model_sparsity sparsity_;
  matrix_type jacobian_;
  matrix_type mass_;
  plan_type plan_;
  matrix_type iteration_;
};

}  // namespace cubby
