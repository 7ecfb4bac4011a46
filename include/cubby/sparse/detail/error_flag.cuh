// How a kernel reports to its call that a matrix is malformed.
#pragma once

#include <memory>

#include <cubby/core/detail/device/atomic.cuh>
#include <cubby/core/detail/memory/mapped_result.cuh>

namespace cubby::detail::sparse {

/// The flag that a kernel sets. If `word` is null, errors are ignored.
struct error_flag {
  u32* word;

  CUBBY_HD void set_unless(bool is_valid) const {
    if (!is_valid && word != nullptr) atomic_store(word, 1);
  }
};

/// Owns the flag on the host. It is allocated only when a kernel first needs it.
template <class Space>
class error_report {
 public:
  /// For a plain call.
  explicit error_report(const call<Space>& owner) : call_(&owner) {}

  /// For an `_async` call, whose kernels set `flag`.
  explicit error_report(error_flag flag) : flag_(flag) {}

  /// The flag for a kernel that is about to be launched.
  [[nodiscard]] error_flag flag() {
    if (call_ == nullptr) return flag_;
    if (!report_) report_ = std::make_unique<mapped_result<Space>>(*call_, sizeof(u32));
    return error_flag{report_->template device_pointer<u32>()};
  }

  /// Waits for a plain call's kernels, if any took the flag. Always false for an `_async` call.
  [[nodiscard]] bool has_error() { return report_ && *report_->template read<u32>() != 0; }

 private:
  const call<Space>* call_ = nullptr;
  error_flag flag_{};
  /// In an optional, g++ 13 would warn that it may be uninitialised.
  std::unique_ptr<mapped_result<Space>> report_;
};

/// For a call whose `_async` form ignores errors, having no way to report them.
template <class Space>
error_report<Space> make_error_report(const call_site& site, const call<Space>& call) {
  return site.is_async ? error_report<Space>(error_flag{}) : error_report<Space>(call);
}

}  // namespace cubby::detail::sparse
