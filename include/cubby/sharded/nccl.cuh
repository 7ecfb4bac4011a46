/// `over_nccl`.
#pragma once

#include <cubby/sharded/detail/nccl_exchange.cuh>

namespace cubby {

/// Makes an exchange over NCCL, for the device space, on the communicator's device.
///
/// @param communicator It stays the user's, and must outlive its use here. After a
///     `communication_error`, abort it before waiting for any stream.
/// @throws invalid_argument If it is null.
/// @throws communication_error If NCCL fails.
inline exchange_ptr over_nccl(ncclComm_t communicator) {
  return std::make_shared<detail::sharded::nccl_exchange>(communicator);
}

}  // namespace cubby
