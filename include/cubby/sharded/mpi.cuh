/// `over_mpi`.
#pragma once

#include <cubby/sharded/detail/mpi_exchange.cuh>

namespace cubby {

/// Makes an exchange over MPI, for either space. Device memory goes through pinned staging, so
/// ranks may share a GPU and MPI need not know of CUDA. It crosses the host link once on each side
/// of an `MPI_Alltoallv`.
///
/// MPI is called on the calling thread alone, but cubby may run others. So calls from the main
/// thread need `MPI_THREAD_FUNNELED`, calls from another need `MPI_THREAD_SERIALIZED`, and calls on
/// two exchanges at once need `MPI_THREAD_MULTIPLE` and two communicators.
///
/// @param communicator It stays the user's, and must outlive its use here. MPI's errors become
///     `communication_error` only if it has the handler `MPI_ERRORS_RETURN`.
/// @throws invalid_argument If MPI is not running, or the communicator is null or is an
///     intercommunicator.
inline exchange_ptr over_mpi(MPI_Comm communicator) {
  return std::make_shared<detail::sharded::mpi_exchange>(communicator);
}

}  // namespace cubby
