#include "sparse.cuh"

namespace binding {

const sparse_calls& real_calls() {
  // Never destroyed, since a daemon thread may be in a call while the process exits.
  static const auto* const calls = new typed_calls<float, double>;
  return *calls;
}

}  // namespace binding
