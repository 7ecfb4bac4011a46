// Gives one member its doses, in order of time.
#pragma once

#include <cubby/model/detail/solve/system.cuh>

namespace cubby::detail::model {

/// Merges two lists as it goes: the doses for everyone, and the member's own.
template <class System>
class dose_cursor {
  using T = typename System::T;

 public:
  CUBBY_DETAIL_INLINE CUBBY_HD void start(const System& system, std::size_t member) {
    shared_ = system.job.doses;
    own_ = system.job.doses + (system.job.first_doses ? system.job.first_doses[member] : 0);
    // With no doses of its own, a member gets the end of the shared list.
    if (system.job.first_doses == nullptr) own_ += system.job.shared_doses;
    system.each_state([&](u32 i) { system.shared_rates[i] = system.own_rates[i] = 0; });
  }

  /// Infinite after the last dose.
  [[nodiscard]] CUBBY_HD double next_time() const { return min(shared_->time, own_->time); }

  /// Gives every dose up to `t`. Returns false if one is for an algebraic state, and would be lost.
  CUBBY_DETAIL_INLINE CUBBY_HD bool give(const System& system, double t) {
    CUBBY_DETAIL_NO_UNROLL
    while (next_time() <= t) {
      const bool is_shared = shared_->time <= own_->time;
      const dose_change change = is_shared ? *shared_++ : *own_++;
      if (system.size().has_mass && is_algebraic(system, change.state, t)) return false;
      // Registers cannot be indexed by the state, so each is tested.
      system.each_state([&](u32 i) {
        const bool is_dosed = i == change.state;
        const auto rate = static_cast<T>(change.rate);
        system.u[i] += is_dosed ? static_cast<T>(change.bolus) : 0;
        system.shared_rates[i] = is_dosed && is_shared ? rate : system.shared_rates[i];
        system.own_rates[i] = is_dosed && !is_shared ? rate : system.own_rates[i];
      });
    }
    return true;
  }

 private:
  static CUBBY_DETAIL_INLINE CUBBY_HD bool is_algebraic(const System& system, u32 state, double t) {
    system.each_state([&](u32 i) { system.argument[i] = static_cast<T>(i == state); });
    system.apply_mass(t);
    return 0 == System::team::template sum<T>(system.states(),
                                              [&](u32 i) { return fabs(system.result[i]); });
  }

  const dose_change* shared_ = nullptr;
  const dose_change* own_ = nullptr;
};

}  // namespace cubby::detail::model
