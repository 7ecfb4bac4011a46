/// A hash map that is spread over processes, with the transports whose headers are installed.
/// CMake's `cubby::sharded` links whichever of MPI and NCCL it finds, and `NCCL_ROOT` points it to
/// an NCCL outside the toolkit.
#pragma once

#include <cubby/core.cuh>
#include <cubby/sharded/map.cuh>

#if __has_include(<mpi.h>)
#include <cubby/sharded/mpi.cuh>
#endif

#if __has_include(<nccl.h>)
#include <cubby/sharded/nccl.cuh>
#endif
