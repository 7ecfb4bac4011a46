#include "sparse.cuh"

namespace binding {

const sparse_calls& integer_calls() {
  // Never destroyed, since a daemon thread may be in a call while the process exits.
  static const auto* const calls = new typed_calls<std::int32_t, std::int64_t>;
  return *calls;
}

}  // namespace binding
