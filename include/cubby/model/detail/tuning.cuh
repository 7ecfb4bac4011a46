// The tuned numbers of model batches and the solver. The benchmarks `model/` set them.
#pragma once

#include <cubby/core/detail/device/config.cuh>

namespace cubby::detail {

/// A block's results pass through shared memory, so larger ones mean smaller blocks.
CUBBY_HD constexpr unsigned small_systems_block(std::size_t result_bytes) {
  return result_bytes <= 128 ? 128 : result_bytes <= 512 ? 64 : 32;
}

/// The most threads that share one large system.
inline constexpr unsigned max_system_threads = 256;

/// For large systems that get one thread each, and so need scratch for each thread.
inline constexpr unsigned unshared_block = 64;
inline constexpr std::size_t unshared_systems_per_sm = 512;

/// The elements of workspace that are worth waking a CPU thread for.
inline constexpr std::size_t host_piece_elements = 1 << 14;

/// The solver's threads use many registers, and small blocks leave the fewest over.
inline constexpr unsigned solver_block = 64;

/// This allows a thread all 255 registers. Left to itself, ptxas gives 32 to one that must spill.
inline constexpr unsigned solver_blocks_per_sm = 4;

/// Starting a member stalls the rest of its warp, so idle lanes wait until they are this many.
inline constexpr int lanes_to_refill = 8;

/// The most members that a CPU thread takes at once.
inline constexpr std::size_t solver_host_piece = 64;

}  // namespace cubby::detail
