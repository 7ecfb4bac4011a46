/// Spaces, spans, buffers, memory resources, errors and transfers.
///
/// These rules hold for every part of cubby.
///
/// Sizes are 64-bit, and ranges may be empty or unaligned. Lengths are checked before any launch.
/// An algorithm takes an owner or its view. An accessor of a temporary result, as in
/// `table.inner_join(keys).probe_rows()`, returns a `buffer` that keeps the memory, in place of a
/// span. A temporary owner may be an argument of an `_async` call on any stream: its memory lives
/// until the work has run or, under capture, until the graph is destroyed.
///
/// Pageable memory in a device call throws `invalid_argument`, except in a plain copy, `remap`,
/// `renumber`, a plain embedding call, `csr_matrix`'s constructor, `model_matrices::update`, and
/// the run-time columns of `group_by`, `join` and `isin`. Memory from `cudaHostRegister` counts as
/// pinned. Where kernels reach it under another address, give a view the address from
/// `cudaHostGetDevicePointer`.
///
/// A stream of another device than the container's is an error. Before CUDA 12.8, and under
/// capture, it is the launch that reports this. To use per-thread default streams, compile every
/// file that uses cubby with the same `--default-stream`, or pass `cudaStreamPerThread` by name. An
/// owner that was made on such a stream frees on the stream of the thread that destroys it.
///
/// These captured calls take their scratch as memory nodes: `spmv_async`, `geam_async` with a
/// transposed operand, `extract_diagonal_async`, an assembly with very many triplets at one
/// position, the joins, `count_async`, and embedding steps, prefetches and some lookups. A SoA's
/// reordering does so only for over 64 MiB of scratch. On a device without CUDA's memory pools,
/// none of those can be captured.
///
/// To use a container in a kernel that NVRTC compiles, include its part's `view.cuh`, and pass the
/// bytes of its `view()` as an argument. The view has all of its device members there. NVRTC needs
/// `-std=c++17`, and `-I` for cubby's headers and the toolkit's, including CCCL's.
///
/// Each call has an NVTX range, unless `CUBBY_DISABLE_NVTX` is defined.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/copy.cuh>
#include <cubby/core/error.cuh>
#include <cubby/core/iterator_range.cuh>
#include <cubby/core/loop.cuh>
#include <cubby/core/resource.cuh>
#include <cubby/core/space.cuh>
#include <cubby/core/span.cuh>
#include <cubby/core/transfer.cuh>
#include <cubby/version.cuh>
