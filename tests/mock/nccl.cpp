#include <cubby/sharded/nccl.cuh>

#include "mock/runtime.hpp"
#include "support/test.cuh"

namespace {
int polls_until_the_peer_dies = 0;
}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ncclResult_t ncclCommUserRank(ncclComm_t, int* rank) { return *rank = 0, ncclSuccess; }
ncclResult_t ncclCommCount(ncclComm_t, int* count) { return *count = 2, ncclSuccess; }
ncclResult_t ncclCommCuDevice(ncclComm_t, int* device) { return *device = 0, ncclSuccess; }
ncclResult_t ncclGroupStart() { return ncclSuccess; }
ncclResult_t ncclGroupEnd() { return ncclSuccess; }
ncclResult_t ncclSend(const void*, std::size_t, ncclDataType_t, int, ncclComm_t, cudaStream_t) {
  return ncclSuccess;
}
ncclResult_t ncclRecv(void*, std::size_t, ncclDataType_t, int, ncclComm_t, cudaStream_t) {
  return ncclSuccess;
}
const char* ncclGetErrorString(ncclResult_t) { return "the peer has gone"; }
ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* status) {
  *status = --polls_until_the_peer_dies > 0 ? ncclSuccess : ncclRemoteError;
  return ncclSuccess;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

TEST_CASE("a peer that dies ends the wait for NCCL") {
  mock::machine& machine = mock::restart();
  int communicator = 0;
  const auto exchange = cubby::over_nccl(reinterpret_cast<ncclComm_t>(&communicator));
  machine.stalled = true;
  polls_until_the_peer_dies = 100;
  int notes[4] = {};
  CHECK_ERROR(exchange->swap_notes(notes, notes + 2, sizeof(int)), cubby::communication_error,
              "the peer has gone");
}
