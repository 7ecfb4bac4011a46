/// The vocabulary of a model, M du/dt = F(t, u, p).
#pragma once

#include <cubby/core/detail/device/bits.cuh>

namespace cubby {

/// What a model declares about itself.
struct model_dimensions {
  /// The lengths of u and of p.
  std::uint32_t states = 0;
  std::uint32_t inputs = 0;
  /// A model that declares no outputs has its states as outputs.
  std::uint32_t outputs = 0;
  /// The number of stop functions.
  std::uint32_t stops = 0;
  /// The length of the model's own work array.
  std::uint32_t data = 0;
  /// Whether the model declares outputs.
  bool has_outputs = false;
  /// Without a mass matrix, M is the identity.
  bool has_mass = false;
  /// Whether it has a new state for after a stop.
  bool has_reset = false;
  /// For `solve`: the number of jump functions, and whether the model says that it never reads t.
  std::uint32_t jumps = 0;
  bool autonomous = false;
  /// For `solve`: whether `cubby.diffsl` wrote the struct, and the entries of the sparse LU factors
  /// that it planned, or 0 if the matrices are dense.
  bool translated = false;
  std::uint32_t factor_entries = 0;
  /// For `solve`: about how many additions a translated F is worth.
  std::uint32_t rhs_operations = 0;
  /// For `solve`: the multiplications of a sparse factorisation and a solve.
  std::uint32_t factor_products = 0;
};

/// The functions of (t, u, p) that can be evaluated and differentiated.
enum class model_function : std::uint8_t {
  rhs,  ///< F.
  outputs,
  stop,   ///< A zero crossing is an event.
  reset,  ///< The state after an event.
};

/// For a `__host__ __device__` model to call between two loops that it shares among `thread_dim`
/// threads, when the second reads what the first wrote. All the threads must reach it.
CUBBY_HD inline void model_barrier([[maybe_unused]] std::uint32_t thread_dim) {
#ifdef __CUDA_ARCH__
  if (thread_dim > 1) __syncthreads();
#endif
}

}  // namespace cubby
