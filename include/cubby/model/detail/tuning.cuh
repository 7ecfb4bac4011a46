// The tuned numbers of model batches and the solver. The benchmarks `model/` set them.
#pragma once

#include <cubby/core/detail/device/config.cuh>

namespace cubby::detail::model {

/// A block stages its results in shared memory, so larger results mean smaller blocks.
CUBBY_HD constexpr unsigned small_systems_block_size(std::size_t result_bytes) {
  return result_bytes <= 128 ? 128 : result_bytes <= 512 ? 64 : 32;
}

/// The most threads that share one large system.
inline constexpr unsigned max_system_threads = 256;

/// For large systems of a model that is not threaded: each gets one thread, with its own scratch.
inline constexpr unsigned unthreaded_block_size = 64;
inline constexpr std::size_t unthreaded_systems_per_sm = 512;

/// The elements of workspace that are worth waking a CPU thread for.
inline constexpr std::size_t host_elements_per_task = 1 << 14;

/// The solver's threads use many registers, and small blocks waste the fewest.
inline constexpr unsigned solver_block_size = 64;

/// This launch bound allows a thread all 255 registers. Without it, ptxas gives only 32 to a kernel
/// that has to spill.
inline constexpr unsigned solver_blocks_per_sm = 4;

/// Up to here a translated model's loops unroll, and its arrays are registers or spill from them.
/// Beyond, that takes too long to compile.
inline constexpr unsigned max_register_states = 24;

/// With sensitivities, a thread keeps up to so much of its stages in shared memory, which leaves
/// room for `solver_blocks_per_sm`.
inline constexpr unsigned max_shared_stage_bytes = 704;

/// A kernel's sparse factorisation and solves are straight code up to so many multiplications, so
/// that loads run ahead of the arithmetic. Beyond, they are loops, which compile at once.
inline constexpr unsigned max_unrolled_products = 2048;

/// The most shared memory, and members, that a warp of the interleaved route takes. Few warps of
/// many members are fastest, and every GPU allows a block 64 KiB.
inline constexpr unsigned shared_elements_per_warp = 8192;
inline constexpr unsigned max_shared_members = 8;

/// For each state, the most work in a stage that a team may leave to its first lane.
inline constexpr unsigned max_serial_operations = 48;
inline constexpr unsigned operations_per_entry = 4;

/// The most scratch that a launch takes for its threads' arrays, or for their dense factors.
inline constexpr std::size_t solver_scratch_bytes = std::size_t{2} << 30;

/// Starting a member stalls the rest of its warp, so idle lanes wait until they are this many.
inline constexpr int min_idle_lanes = 8;

/// With more stop and jump functions, a thread keeps their values in local memory. From about 14
/// they would spill anyway, and their unrolled loops take ever longer to compile.
inline constexpr unsigned max_unrolled_events = 8;

/// With more jumps, a thread keeps the values of its event functions in scratch. The driver
/// reserves local memory for all the threads that the GPU can hold, which would come to gigabytes.
inline constexpr unsigned max_local_jumps = 64;

/// The most members that a CPU thread takes at once.
inline constexpr std::size_t host_members_per_task = 64;

}  // namespace cubby::detail::model
