/// `over_nccl`.
#pragma once

#include <cubby/sharded/detail/nccl_exchange.cuh>

namespace cubby {

/// Makes an exchange over NCCL, for the device space, on the communicator's device. It is not
/// collective, and allocates 512 device bytes a rank; if it throws, abort the communicator.
///
/// Data goes by grouped sends and receives on a call's stream. The call polls
/// `ncclCommGetAsyncError` while it waits, so a failed peer ends it.
///
/// @param communicator It stays the user's, and must outlive its use here. After a
///     `communication_error`, NCCL's kernel stays on the stream, so call `ncclCommAbort` before
///     waiting for any stream, and afterwards only destroy the map.
/// @throws invalid_argument If it is null.
/// @throws communication_error If NCCL fails.
inline exchange_ptr over_nccl(ncclComm_t communicator) {
  return std::make_shared<detail::sharded::nccl_exchange>(communicator);
}

}  // namespace cubby
