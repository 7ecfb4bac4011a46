// The sensitivity equations of one member for one input p: with s = du/dp, the derivative in p of
// each of the model's functions.
//
// A step takes the inputs one after another, with the same stage arrays and the same factors. So a
// thread's registers do not grow with their number, which need not be known as it is compiled.
#pragma once

#include <cubby/model/detail/solve/dual_calls.cuh>
#include <cubby/model/detail/solve/stages.cuh>

namespace cubby::detail::model {

template <class T>
class module_tangents;

/// The elements that a member keeps for each input.
CUBBY_HD constexpr u32 tangent_length(const model_dimensions& size, const method_shape& method) {
  return 2 + size.data + size.states * ((size.has_mass ? 4 : 2) + method.dense_terms);
}

/// The elements of `tangent_memory` for each team: those, and scratch for dual numbers.
CUBBY_HD constexpr std::size_t tangents_length(const model_dimensions& size,
                                               const method_shape& method, u32 inputs) {
  if (!method.sensitivities) return 0;
  const std::size_t duals = max(std::size_t{size.inputs} + size.data + size.states,
                                max(size.outputs, event_functions(size)));
  return std::size_t{inputs} * tangent_length(size, method) + 3 * duals;
}

/// Has the members of `ode_system` that `stage_sum` and `dense_output` use, for s instead of u.
template <class System>
class tangent_system {
  using model = typename System::model_type;
  using arrays = typename System::arrays;
  using team = typename System::team;
  using loops = thread_team<unrolled::never>;
#ifdef __CUDA_ARCH__
  static constexpr u32 teams = team::per_warp;
#else
  static constexpr u32 teams = 1;
#endif

 public:
  using T = typename System::T;
  using method = typename System::method;
  using vector = typename System::vector;
  using stored = interleaved<T, teams>;

  /// For the `index`th of the job's sensitivities. Each accepted step swaps `u` and `next`, by the
  /// parity of `steps`.
  CUBBY_DETAIL_INLINE CUBBY_HD tangent_system(const System& system, std::size_t member, u32 index,
                                              u32 steps)
      : argument(system.tangent.argument),
        stages(system.tangent.stages),
        dudt_stages(system.tangent.dudt_stages),
        system_(system),
        member_(member),
        index_(index) {
    const u32 n = states();
    const u32 turn = steps % 2 * n;
    scalars_ = stored{warp_memory() + team_index<team>() % teams} + index * length();
    data_ = scalars_ + 2;
    dense_ = data_ + system.size().data;
    u = dense_ + (method::dense_terms * n + turn);
    next = dense_ + ((method::dense_terms + 1) * n - turn);
    dudt = u + 2 * n;
    next_dudt = next + 2 * n;
  }

  stored u{};
  stored next{};
  /// Only for a mass matrix that varies.
  stored dudt{};
  stored next_dudt{};
  /// The tangent of the system's `argument`.
  vector argument;
  vector stages;
  vector dudt_stages;

  [[nodiscard]] CUBBY_HD u32 states() const { return system_.states(); }
  [[nodiscard]] CUBBY_HD vector stage(u32 s) const { return stages + s * states(); }
  [[nodiscard]] CUBBY_HD stored dense_term(u32 j) const { return dense_ + j * states(); }

  /// The derivative in p of the time of the event at hand.
  [[nodiscard]] CUBBY_HD T& event_rate() const { return scalars_[0]; }
  /// 1 / |p| for a large p, whose sensitivities are small, and otherwise 1.
  [[nodiscard]] CUBBY_HD T& scale() const { return scalars_[1]; }

  /// As the system's, with its absolute tolerances times `scale`.
  template <class Term>
  CUBBY_DETAIL_INLINE CUBBY_HD T squared_norm(const Term& term) const {
    return system_.squared_norm_for(u, next, scale(), term);
  }

  /// Sets s and the tangent of the data for a member whose state has just been initialised.
  CUBBY_DETAIL_INLINE CUBBY_HD void initialize() const {
    const model_dimensions size = system_.size();
    team::by_first([&] {
      event_rate() = 0;
      scale() = 1 / max(fabs(inputs()[input()]), 1);
      if constexpr (is_module<model>) {
        CUBBY_DETAIL_ON_HOST(of_module().initial_state(u.first);)
      } else {
        initialize_on_duals(system_.model, size, inputs(), input(), scratch(), data_, u);
      }
    });
  }

  /// Call it before the system's, since that changes the data.
  CUBBY_DETAIL_INLINE CUBBY_HD void set_model_index([[maybe_unused]] u32 index) const {
    if constexpr (has_set_model_index<model> && !is_translated<model>) {
      team::by_first([&] {
        const u32 count = system_.size().data;
        dual<T>* const data = scratch();
        thread_team_for<model>::loop(0, count,
                                     [&](u32 i) { data[i] = {system_.data[i], data_[i]}; });
        with_duals<dual<T>>(system_.model).set_model_index(index, data);
        loops::loop(0, count, [&](u32 i) { data_[i] = data[i].tangent; });
      });
    }
  }

  /// F at the system's `argument` with p raised by a small `rise`, on the branches that it has
  /// there.
  CUBBY_DETAIL_INLINE CUBBY_HD void evaluate_raised(double t, T rise) const {
    T* const saved = reinterpret_cast<T*>(scratch());
    team::each(0, system_.size().data, [&](u32 i) {
      saved[i] = system_.data[i];
      system_.data[i] += rise * data_[i];
    });
    system_.release_branches();
    system_.evaluate(t);
    team::each(0, system_.size().data, [&](u32 i) { system_.data[i] = saved[i]; });
  }

  /// A function's derivative at the system's `argument`, into its `result`. That is along p, this
  /// `argument`, and `dt` in time.
  template <equation Which>
  CUBBY_DETAIL_INLINE CUBBY_HD void differentiate(double time, T dt = 0) const {
    differentiate_into<Which>(time, dt, true, nullptr);
  }

  /// The same into `out`, unless that is `nullptr`. Without `by_input`, p is held fixed.
  template <equation Which, class Out>
  CUBBY_DETAIL_INLINE CUBBY_HD void differentiate_into(double time, T dt, bool by_input,
                                                       Out out) const {
    [[maybe_unused]] const auto t = static_cast<T>(time);
    if constexpr (is_module<model>) {
      CUBBY_DETAIL_ON_HOST(differentiate_module<Which>(t, dt, by_input, out);)
    } else if constexpr (has_equation<Which, model>) {
      system_.run(
          first_derivative<Which, Out>{&system_.model, t, dt, {data_, by_input}, out, scratch()});
    }
  }

  /// The derivative along (`dt`, `k`) of F's derivative at the start of a step of length `h`, into
  /// the system's `result`.
  CUBBY_DETAIL_INLINE CUBBY_HD void differentiate_twice(double time, T dt, [[maybe_unused]] T h,
                                                        vector k) const {
    const auto t = static_cast<T>(time);
    if constexpr (is_module<model>) {
      CUBBY_DETAIL_ON_HOST(of_module().second_derivative(t, dt, h, system_.u, u.first, k,
                                                         job().atol, job().rtol, system_.result);)
    } else {
      system_.run(second_derivative{&system_.model, t, dt, data_, u, k});
    }
  }

 private:
  /// The tangent of the data, or zeros.
  struct data_tangents {
    stored values;
    bool is_used;

    CUBBY_HD T operator[](u32 i) const { return is_used ? values[i] : 0; }
  };

  // These two are structs because nvcc will not inline so large a lambda.

  template <equation Which, class Out>
  struct first_derivative {
    const model* of;
    T t;
    T dt;
    data_tangents data;
    Out out;
    dual<T>* scratch;

    CUBBY_DETAIL_INLINE CUBBY_HD void operator()(const arrays& a) const {
      const dual<T> time(t, dt, !System::autonomous);
      const dual_array<T, vector, vector> state{a.argument, a.tangent.argument};
      if constexpr (std::is_null_pointer_v<Out>) {
        differentiate_on_duals<Which, typename System::capacity_type>(
            *of, time, state, dual_array<T, vector, stored>{a.data, data.values}, a.result,
            scratch);
      } else {
        differentiate_on_duals<Which, typename System::capacity_type>(
            *of, time, state, dual_array<T, vector, data_tangents>{a.data, data}, out, scratch);
      }
    }
  };

  struct second_derivative {
    const model* of;
    T t;
    T dt;
    stored data;
    stored s;
    vector k;

    CUBBY_DETAIL_INLINE CUBBY_HD void operator()(const arrays& a) const {
      const dual<dual<T>> time(dual<T>(t, dt, !System::autonomous), 0, false);
      differentiate_on_duals<equation::rhs, typename System::capacity_type>(
          *of, time, nested_array<T, vector, stored, vector>{a.u, s, k},
          nested_array<T, vector, stored, std::nullptr_t>{a.data, data, nullptr}, a.result,
          nullptr);
    }
  };

  /// Not inlined, since it runs once for each member and input.
  static CUBBY_DETAIL_NO_INLINE CUBBY_HD void initialize_on_duals(const model& of,
                                                                  model_dimensions size,
                                                                  const T* inputs, u32 input,
                                                                  dual<T>* p, stored data_tangents,
                                                                  stored s) {
    dual<T>* const data = p + size.inputs;
    dual<T>* const start = data + size.data;
    loops::loop(0, size.inputs, [&](u32 i) { p[i] = {inputs[i], 1, i == input}; });
    loops::loop(0, size.data, [&](u32 i) { data[i] = 0; });
    const auto& on_duals = with_duals<dual<T>>(of);
    on_duals.set_inputs(static_cast<const dual<T>*>(p), data);
    on_duals.set_u0(start, data, 0U, 1U);
    loops::loop(0, size.data, [&](u32 i) { data_tangents[i] = data[i].tangent; });
    loops::loop(0, size.states, [&](u32 i) { s[i] = start[i].tangent; });
  }

#ifndef __CUDA_ARCH__
  [[nodiscard]] module_tangents<T> of_module(bool by_input = true) const {
    return {system_.model, inputs(), by_input ? input() : max_value<u32>, system_.data};
  }

  template <equation Which, class Out>
  void differentiate_module(T t, T dt, bool by_input, [[maybe_unused]] Out out) const {
    T* const result =
        std::is_null_pointer_v<Out> ? system_.result : reinterpret_cast<T*>(scratch());
    of_module(by_input).differentiate(Which, t, dt, static_cast<T>(t - job().start_time),
                                      system_.argument, argument, result);
    if constexpr (!std::is_null_pointer_v<Out>)
      loops::loop(0, length_of<Which>(system_.size()), [&](u32 i) { out[i] = result[i]; });
  }
#endif

  [[nodiscard]] CUBBY_HD const solve_job<T>& job() const { return system_.job; }
  [[nodiscard]] CUBBY_HD const T* inputs() const {
    return job().inputs + member_ * system_.size().inputs;
  }
  [[nodiscard]] CUBBY_HD u32 input() const { return job().chosen_inputs[index_]; }
  [[nodiscard]] CUBBY_HD u32 length() const {
    return tangent_length(system_.size(), shape_of<method>());
  }

  /// A warp's teams interleave what they keep, and then each has its scratch in one piece.
  [[nodiscard]] CUBBY_HD std::size_t team_length() const {
    return tangents_length(system_.size(), shape_of<method>(), job().chosen_count);
  }
  [[nodiscard]] CUBBY_HD T* warp_memory() const {
    return job().tangent_memory + team_index<team>() / teams * teams * team_length();
  }
  [[nodiscard]] CUBBY_HD dual<T>* scratch() const {
    static_assert(sizeof(dual<T>) == 3 * sizeof(T));
    const std::size_t kept = std::size_t{job().chosen_count} * length();
    return reinterpret_cast<dual<T>*>(warp_memory() + teams * kept +
                                      team_index<team>() % teams * (team_length() - kept));
  }

  const System& system_;
  std::size_t member_;
  u32 index_;
  stored scalars_{};
  stored data_{};
  stored dense_{};
};

/// For a method: the larger of two squared error norms, or NaN if either is.
template <class T>
CUBBY_HD T worse_error(T a, T b) {
  return a > b || a != a ? a : b;
}

}  // namespace cubby::detail::model
