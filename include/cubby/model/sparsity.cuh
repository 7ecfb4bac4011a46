#pragma once

#include <cubby/model/instance.cuh>

namespace cubby {

/// The patterns of a model's J = dF/du and M, with their columns coloured: each colour costs one
/// call of the model, and a 5-point stencil in natural order takes at most 7. Copies share the
/// patterns, and any threads may use them.
///
/// A missing entry would make others wrong too. So each evaluation of a matrix that is not dense
/// spends up to one more call on checking its values, and throws `invalid_argument`, naming the
/// row, for an entry outside the pattern. One of less than about 1e-10 of its row, or 1e-4 in
/// `float`, goes unnoticed.
class model_sparsity {
 public:
  /// Rows and columns, in any order; repeats do no harm.
  using entries = std::vector<std::pair<std::size_t, std::size_t>>;

  /// Makes the patterns from lists such as the DiffSL compiler gives. They must hold every entry
  /// that can be nonzero, or the calls that evaluate the matrices throw.
  ///
  /// @param mass Ignored if the model has no mass matrix.
  /// @throws invalid_argument If an entry is outside the matrix, if the model has a mass matrix but
  ///     `mass` is empty, or if the states do not number from 1 to 2^31 - 1.
  model_sparsity(const model_dimensions& size, const entries& jacobian, const entries& mass = {})
      : model_sparsity(size.states,
                       detail::model::to_csr_pattern("jacobian", size.states, jacobian),
                       detail::model::to_csr_pattern(
                           "mass", size.states, detail::model::mass_or_identity(size, mass))) {}

  /// Finds which entries the model computes at (t, u), even those that are zero there. It cannot
  /// see into a branch that is not taken there, so a model with `max`, `min` or a condition needs
  /// lists. It takes about 2 x colours x log2(states) calls of the model.
  ///
  /// @param u A contiguous range of the model's `value_type` in host memory, with one for each
  ///     state.
  /// @throws invalid_argument If a row of J or M is not finite there.
  template <class Model, class State>
  static model_sparsity detect(model_instance<Model>& instance, typename Model::value_type t,
                               const State& u) {
    const std::size_t states = instance.dimensions().states;
    auto jacobian = detail::model::checked_pattern<typename Model::value_type>(
        "J", states, [&](const auto& v, auto& out) { instance.jvp(t, u, v, out); });
    return {states, std::move(jacobian), instance.mass_pattern(t)};
  }

  /// The same at time 0 and the initial state.
  template <class Model>
  static model_sparsity detect(model_instance<Model>& instance) {
    std::vector<typename Model::value_type> u(instance.dimensions().states);
    instance.initial_state(u);
    return detect(instance, 0, u);
  }

  /// A move copies, so a moved-from object stays usable.
  model_sparsity(const model_sparsity&) = default;
  model_sparsity& operator=(const model_sparsity&) = default;
  ~model_sparsity() = default;

  /// The size of the matrices, and the entries and colours of each.
  [[nodiscard]] std::size_t states() const { return memory_->jacobian.csr.rows(); }
  [[nodiscard]] std::size_t jacobian_nnz() const { return memory_->jacobian.csr.columns.size(); }
  [[nodiscard]] std::size_t mass_nnz() const { return memory_->mass.csr.columns.size(); }
  [[nodiscard]] std::size_t jacobian_colors() const { return memory_->jacobian.colors; }
  [[nodiscard]] std::size_t mass_colors() const { return memory_->mass.colors; }

 private:
  friend struct detail::access;

  model_sparsity(std::size_t states, detail::model::csr_pattern&& jacobian,
                 detail::model::csr_pattern&& mass)
      : memory_(std::make_shared<detail::model::model_patterns>(detail::model::model_patterns{
            {std::move(jacobian), states}, {std::move(mass), states}})) {}

  std::shared_ptr<const detail::model::model_patterns> memory_;
};

}  // namespace cubby
