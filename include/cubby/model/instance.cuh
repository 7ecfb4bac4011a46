#pragma once

#include <array>

#include <cubby/model/detail/coloring.cuh>
#include <cubby/model/external.cuh>

namespace cubby {

/// One system on the CPU: a model, its inputs and its work arrays. Calls may come in any order, and
/// an instance serves one thread at a time. Its header needs only a C++ compiler and the toolkit's
/// headers.
///
/// Every vector is a contiguous range of `value_type` in host memory, and `out` may be one of the
/// arguments. Their lengths are those of `dimensions()`: `states` for u and `inputs` for p. The
/// function f is the right-hand side unless another `Function` is named, and has `states` values,
/// or else `outputs` or `stops`. A call throws `invalid_argument` for a wrong length, for `reset`
/// in a model that has none, and for a derivative that an `external_model` lacks.
///
/// @tparam Model An `external_model`, or a struct as for `model_batch`.
template <class Model>
class model_instance {
  using T = typename Model::value_type;
  using call = detail::call<host_space>;
  static constexpr model_function default_function = model_function::rhs;

 public:
  /// The precision.
  using value_type = T;

  /// Makes a system of a copy of `model`.
  ///
  /// @param inputs The vector p, which may be left out if the model has none.
  /// @throws invalid_argument If the model has no states.
  template <class Inputs = std::vector<T>>
  explicit model_instance(const Model& model, const Inputs& inputs = {})
      : model_(model),
        size_(detail::model::dimensions_of(detail::model::adapt(model))),
        data_(std::size_t{size_.data} + 1),
        scratch_(detail::model::large_workspace<T>::scratch_length(size_)) {
    if (size_.states == 0) throw invalid_argument("cubby::model_instance: the model has no states");
    if constexpr (detail::model::has_set_constants<Model>) model.set_constants(0, 1);
    set_inputs(inputs);
  }

  /// The model, and what it declares.
  [[nodiscard]] const Model& model() const& { return model_; }
  [[nodiscard]] Model model() const&& { return model_; }
  [[nodiscard]] model_dimensions dimensions() const { return size_; }

  /// Replaces p by the `dimensions().inputs` values of `inputs`.
  template <class Inputs>
  void set_inputs(const Inputs& inputs) {
    run("cubby::model_instance::set_inputs", detail::model::load_inputs{}, 0, none, "inputs",
        inputs, host_span<T>(data_.data(), size_.data));
  }

  /// A copy of p.
  [[nodiscard]] std::vector<T> inputs() const {
    std::vector<T> values(size_.inputs);
    detail::model::adapt(model_).get_inputs(values.data(), data_.data());
    return values;
  }

  /// Writes u0 for the current inputs to `out`, which is as long as u.
  template <class Out>
  void initial_state(Out&& out) {
    run("cubby::model_instance::initial_state", detail::model::initial_state{}, 0, none, "", none,
        out);
  }

  /// Computes the initial state's derivative in the direction `dp` of the inputs. `dp` is as long
  /// as p, and `out` as u.
  template <class Direction, class Out>
  void initial_state_jvp(const Direction& dp, Out&& out) {
    run("cubby::model_instance::initial_state_jvp", detail::model::initial_state_jvp{}, 0, none,
        "dp", dp, out);
  }

  /// Computes the gradient in the inputs of the initial state's dot product with `w`. `w` is as
  /// long as u, and `out` as p.
  template <class Weights, class Out>
  void initial_state_vjp(const Weights& w, Out&& out) {
    run("cubby::model_instance::initial_state_vjp", detail::model::initial_state_vjp{}, 0, none,
        "w", w, out);
  }

  /// Writes f(t, u) to `out`, where f is the right-hand side unless another `Function` is named.
  template <model_function Function = default_function, class State, class Out>
  void evaluate(T t, const State& u, Out&& out) {
    run("cubby::model_instance::evaluate", detail::model::function_value<Function>{}, t, u, "",
        none, out);
  }

  /// Computes (df/du) v. `v` is as long as u, and `out` as f.
  template <model_function Function = default_function, class State, class Direction, class Out>
  void jvp(T t, const State& u, const Direction& v, Out&& out) {
    run("cubby::model_instance::jvp", detail::model::state_jvp<Function>{}, t, u, "v", v, out);
  }

  /// Computes (df/du)' w. `w` is as long as f, and `out` as u.
  template <model_function Function = default_function, class State, class Weights, class Out>
  void vjp(T t, const State& u, const Weights& w, Out&& out) {
    run("cubby::model_instance::vjp", detail::model::state_vjp<Function>{}, t, u, "w", w, out);
  }

  /// Computes (df/dp) dp, with the state held. `dp` is as long as p, and `out` as f.
  template <model_function Function = default_function, class State, class Direction, class Out>
  void input_jvp(T t, const State& u, const Direction& dp, Out&& out) {
    run("cubby::model_instance::input_jvp", detail::model::input_jvp<Function>{}, t, u, "dp", dp,
        out);
  }

  /// Computes (df/dp)' w, with the state held. `w` is as long as f, and `out` as p.
  template <model_function Function = default_function, class State, class Weights, class Out>
  void input_vjp(T t, const State& u, const Weights& w, Out&& out) {
    run("cubby::model_instance::input_vjp", detail::model::input_vjp<Function>{}, t, u, "w", w,
        out);
  }

  /// Computes M v. Both `v` and `out` are as long as u.
  template <class Direction, class Out>
  void mass(T t, const Direction& v, Out&& out) {
    run("cubby::model_instance::mass", detail::model::mass_product{}, t, none, "v", v, out);
  }

  /// Computes M' w. Both `w` and `out` are as long as u.
  template <class Weights, class Out>
  void mass_vjp(T t, const Weights& w, Out&& out) {
    run("cubby::model_instance::mass_vjp", detail::model::mass_vjp{}, t, none, "w", w, out);
  }

  /// Whether each state is algebraic: whether its column of M is zero at `t`. The module's `set_id`
  /// is not asked, since it takes a scaled derivative for none.
  [[nodiscard]] std::vector<bool> algebraic_mask(T t = 0) {
    const detail::model::colored_pattern pattern(mass_pattern(t), size_.states);
    std::vector<T> values(pattern.csr.columns.size());
    run("cubby::model_instance::algebraic_mask",
        detail::model::matrix_values<false>{pattern.view(), nullptr}, t, none, "", none, values);
    std::vector<bool> algebraic(size_.states, true);
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (values[k] != 0) algebraic[pattern.csr.columns[k]] = false;
    }
    return algebraic;
  }

 private:
  friend class model_sparsity;
  template <class, class>
  friend class model_matrices;

  static constexpr std::array<T, 0> none{};

  detail::model::csr_pattern mass_pattern(T t) {
    return detail::model::checked_pattern<T>("M", size_.states,
                                             [&](const auto& v, auto& out) { mass(t, v, out); });
  }

  template <class Sequence, class State, class In, class Out>
  void run(const char* name, const Sequence& sequence, T t, const State& u, const char* in_name,
           const In& in, Out&& out) {
    const call call(name, detail::any_device, cudaStream_t{});
    if (data_.empty()) call.fail("the instance was moved from");
    detail::model::check_declared(name, sequence, size_);
    const detail::model::sequence_lengths lengths = sequence.lengths(size_);
    auto calls = detail::model::adapt(model_);
    detail::model::large_workspace<T> work(size_, data_.data(), scratch_.data());
    sequence(detail::model::evaluation<T, decltype(calls), decltype(work)>{
        calls, size_, work, t, detail::input_of<T>(call, "u", u, lengths.state),
        detail::input_of<T>(call, in_name, in, lengths.in),
        detail::output_of<T>(call, "out", out, lengths.out)});
  }

  Model model_;
  model_dimensions size_;
  std::vector<T> data_;  // Never empty, so that the model is never given null.
  std::vector<T> scratch_;
};

}  // namespace cubby
