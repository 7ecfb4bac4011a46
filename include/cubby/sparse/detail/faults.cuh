// How a pass over a matrix tells its call that the matrix is malformed.
#pragma once

#include <memory>

#include <cubby/core/detail/device/atomic.cuh>
#include <cubby/core/detail/runtime/mapped_result.cuh>

namespace cubby::detail::sparse {

/// The pass's side. A null `word` tells nobody.
struct fault_flag {
  u32* word;

  CUBBY_HD void raise_unless(bool is_sound) const {
    if (!is_sound && word != nullptr) atomic_store(word, 1);
  }
};

/// The call's side. It costs nothing until a pass takes a flag.
template <class Space>
class fault_report {
 public:
  /// For a plain call.
  explicit fault_report(const call<Space>& owner) : call_(&owner) {}

  /// For an `_async` call, whose passes raise `flag`.
  explicit fault_report(fault_flag flag) : flag_(flag) {}

  /// For a pass that is about to be queued.
  [[nodiscard]] fault_flag flag() {
    if (call_ == nullptr) return flag_;
    if (!report_) report_ = std::make_unique<mapped_result<Space>>(*call_, sizeof(u32));
    return fault_flag{report_->template device_pointer<u32>()};
  }

  /// Waits for the passes of a plain call, if there were any.
  [[nodiscard]] bool has_fault() { return report_ && *report_->template read<u32>() != 0; }

 private:
  const call<Space>* call_ = nullptr;
  fault_flag flag_{};
  /// In an optional, g++ 13 would warn that it may be uninitialised.
  std::unique_ptr<mapped_result<Space>> report_;
};

/// The `_async` form of such a call has nowhere to report an error.
template <class Space>
fault_report<Space> report_for(const call_site& site, const call<Space>& call) {
  return site.is_async ? fault_report<Space>(fault_flag{}) : fault_report<Space>(call);
}

}  // namespace cubby::detail::sparse
