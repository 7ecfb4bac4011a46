#pragma once

#include <thread>

#include <nccl.h>

#include <cubby/core/buffer.cuh>
#include <cubby/sharded/exchange.cuh>

namespace cubby {
namespace detail {

class nccl_exchange final : public rank_exchange {
 public:
  explicit nccl_exchange(ncclComm_t communicator) : communicator_(communicator) {
    if (communicator == nullptr)
      throw invalid_argument("cubby::over_nccl: the communicator is null");
    check_nccl(ncclCommUserRank(communicator, &rank_));
    check_nccl(ncclCommCount(communicator, &ranks_));
    check_nccl(ncclCommCuDevice(communicator, &device_));
    const device_guard guard(device_);
    note_stream_ = make_stream();
    notes_ = buffer<std::byte>(2 * max_note_bytes * ranks_, note_stream_.get());
    note_pieces_.resize(ranks_);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int ranks() const override { return ranks_; }
  [[nodiscard]] int device() const override { return device_; }

  void all_to_all(const std::byte* send, const std::vector<piece>& sent, std::byte* receive,
                  const std::vector<piece>& received, cuda::stream_ref stream) override {
    check_nccl(ncclGroupStart());
    ncclResult_t status = ncclSuccess;
    const auto going = [&] { return status == ncclSuccess || status == ncclInProgress; };
    for (int peer = 0; peer < ranks_; ++peer) {
      if (going() && sent[peer].bytes != 0) {
        status = ncclSend(send + sent[peer].offset, sent[peer].bytes, ncclChar, peer, communicator_,
                          stream.get());
      }
      if (going() && received[peer].bytes != 0) {
        status = ncclRecv(receive + received[peer].offset, received[peer].bytes, ncclChar, peer,
                          communicator_, stream.get());
      }
    }
    const ncclResult_t ended = ncclGroupEnd();
    check_nccl(going() ? ended : status);
    wait_or_fail(stream.get());
  }

  void swap_notes(const void* send, void* receive, std::size_t bytes) override {
    const call<device_space> call("cubby::over_nccl", device_, note_stream_.get());
    for (int peer = 0; peer < ranks_; ++peer) note_pieces_[peer] = {peer * bytes, bytes};
    std::byte* landing = notes_.data() + notes_.size() / 2;
    call.copy_bytes(notes_.data(), send, bytes * ranks_);
    all_to_all(notes_.data(), note_pieces_, landing, note_pieces_, call.stream());
    call.copy_bytes(receive, landing, bytes * ranks_);
    call.wait();
  }

 private:
  /// NCCL's kernels wait for a dead peer for ever, and so would a plain wait for their stream.
  void wait_or_fail(cudaStream_t stream) const {
    for (;; std::this_thread::yield()) {
      const cudaError_t progress = cudaStreamQuery(stream);
      if (progress != cudaErrorNotReady) check(progress, "an exchange over NCCL");
      check_nccl(ncclInProgress);
      if (progress == cudaSuccess) return;
    }
  }

  /// A non-blocking communicator has queued its work only when it is no longer in progress.
  void check_nccl(ncclResult_t status) const {
    while (status == ncclInProgress) {
      const ncclResult_t asked = ncclCommGetAsyncError(communicator_, &status);
      if (asked != ncclSuccess) status = asked;
      if (status == ncclInProgress) std::this_thread::yield();
    }
    if (status == ncclSuccess) return;
    throw communication_error(
        message("cubby: NCCL failed: ", ncclGetErrorString(status), "; call ncclCommAbort"));
  }

  ncclComm_t communicator_;
  int rank_ = 0;
  int ranks_ = 0;
  int device_ = 0;
  owned_stream note_stream_;
  buffer<std::byte> notes_;
  std::vector<piece> note_pieces_;
};

}  // namespace detail

/// Makes an exchange over NCCL, for the device space, on the communicator's device.
///
/// @param communicator It stays the user's, and must outlive its use here. After a
///     `communication_error`, abort it before waiting for any stream.
/// @throws invalid_argument If it is null.
/// @throws communication_error If NCCL fails.
inline exchange_ptr over_nccl(ncclComm_t communicator) {
  return std::make_shared<detail::nccl_exchange>(communicator);
}

}  // namespace cubby
