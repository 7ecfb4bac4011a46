#pragma once

#include <cubby/model/instance.cuh>

namespace cubby {

/// The patterns of a model's J = dF/du and M, with their columns coloured: each colour costs one
/// call of the model. Copies share the patterns.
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
      : model_sparsity(size.states, lists_of("jacobian", size.states, jacobian),
                       lists_of("mass", size.states, mass_or_identity(size, mass))) {}

  /// Finds which entries the model computes at (t, u), even those that are zero there. It cannot
  /// see into a branch that is not taken there, so a model with `max`, `min` or a condition needs
  /// lists.
  ///
  /// @param u A contiguous range of the model's `value_type` in host memory, with one for each
  ///     state.
  /// @throws invalid_argument If a row of J or M is not finite there.
  template <class Model, class State>
  static model_sparsity detect(model_instance<Model>& instance, typename Model::value_type t,
                               const State& u) {
    const std::size_t states = instance.dimensions().states;
    auto jacobian = detail::checked_pattern<typename Model::value_type>(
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

  /// Declaring these leaves no move, and so no empty state.
  model_sparsity(const model_sparsity&) = default;
  model_sparsity& operator=(const model_sparsity&) = default;
  ~model_sparsity() = default;

  /// The size of the matrices, and the entries and colours of each.
  [[nodiscard]] std::size_t states() const { return memory_->jacobian.lists.rows(); }
  [[nodiscard]] std::size_t jacobian_nnz() const { return memory_->jacobian.lists.columns.size(); }
  [[nodiscard]] std::size_t mass_nnz() const { return memory_->mass.lists.columns.size(); }
  [[nodiscard]] std::size_t jacobian_colors() const { return memory_->jacobian.colors; }
  [[nodiscard]] std::size_t mass_colors() const { return memory_->mass.colors; }

 private:
  friend struct detail::access;

  struct patterns {
    detail::colored_pattern jacobian;
    detail::colored_pattern mass;
  };

  model_sparsity(std::size_t states, detail::row_lists&& jacobian, detail::row_lists&& mass)
      : memory_(std::make_shared<patterns>(
            patterns{{std::move(jacobian), states}, {std::move(mass), states}})) {}

  template <class... Parts>
  [[noreturn]] static void fail(const Parts&... parts) {
    throw invalid_argument(detail::message("cubby::model_sparsity: ", parts...));
  }

  static entries mass_or_identity(const model_dimensions& size, const entries& given) {
    if (size.has_mass && given.empty()) fail("the model has a mass matrix, but mass is empty");
    if (size.has_mass) return given;
    entries diagonal;
    for (std::size_t i = 0; i < size.states; ++i) diagonal.emplace_back(i, i);
    return diagonal;
  }

  static detail::row_lists lists_of(const char* what, std::size_t states, entries sorted) {
    if (states == 0 || states > detail::max_value<std::int32_t>) {
      fail("the states must number from 1 to 2^31 - 1, not ", states);
    }
    for (const auto& [row, column] : sorted) {
      if (row < states && column < states) continue;
      fail(what, " has the entry (", row, ", ", column, "), but there are ", states, " states");
    }
    std::sort(sorted.begin(), sorted.end());
    sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
    detail::row_lists lists;
    for (auto entry = sorted.begin(); lists.rows() < states; lists.end_row()) {
      for (; entry != sorted.end() && entry->first == lists.rows(); ++entry) {
        lists.columns.push_back(static_cast<std::int32_t>(entry->second));
      }
    }
    return lists;
  }

  std::shared_ptr<const patterns> memory_;
};

}  // namespace cubby
