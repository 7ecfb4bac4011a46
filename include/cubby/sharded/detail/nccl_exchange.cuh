// The exchange over NCCL, by grouped sends and receives.
#pragma once

#include <thread>

#include <nccl.h>

#include <cubby/core/buffer.cuh>
#include <cubby/sharded/exchange.cuh>

namespace cubby::detail::sharded {

class nccl_exchange final : public rank_exchange {
 public:
  explicit nccl_exchange(ncclComm_t communicator) : communicator_(communicator) {
    if (communicator == nullptr)
      throw invalid_argument("cubby::over_nccl: the communicator is null");
    check_nccl(ncclCommUserRank(communicator, &rank_));
    check_nccl(ncclCommCount(communicator, &ranks_));
    check_nccl(ncclCommCuDevice(communicator, &device_));
    const device_guard guard(device_);
    header_stream_ = make_stream();
    headers_ = buffer<std::byte>(2 * max_note_bytes * ranks_, header_stream_.get());
    header_pieces_.resize(ranks_);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int ranks() const override { return ranks_; }
  [[nodiscard]] int device() const override { return device_; }

  void all_to_all(const std::byte* send, const std::vector<piece>& sent, std::byte* receive,
                  const std::vector<piece>& received, cuda::stream_ref stream) override {
    check_nccl(ncclGroupStart());
    ncclResult_t status = ncclSuccess;
    const auto ok = [&] { return status == ncclSuccess || status == ncclInProgress; };
    for (int peer = 0; peer < ranks_; ++peer) {
      if (ok() && sent[peer].bytes != 0) {
        status = ncclSend(send + sent[peer].offset, sent[peer].bytes, ncclChar, peer, communicator_,
                          stream.get());
      }
      if (ok() && received[peer].bytes != 0) {
        status = ncclRecv(receive + received[peer].offset, received[peer].bytes, ncclChar, peer,
                          communicator_, stream.get());
      }
    }
    const ncclResult_t ended = ncclGroupEnd();
    check_nccl(ok() ? ended : status);
    wait_or_fail(stream.get());
  }

  /// An all-to-all of small host messages, staged through device memory on a private stream.
  void swap_notes(const void* send, void* receive, std::size_t bytes) override {
    const call<device_space> call("cubby::over_nccl", device_, header_stream_.get());
    for (int peer = 0; peer < ranks_; ++peer) header_pieces_[peer] = {peer * bytes, bytes};
    std::byte* inbox = headers_.data() + headers_.size() / 2;
    call.copy_bytes(headers_.data(), send, bytes * ranks_);
    all_to_all(headers_.data(), header_pieces_, inbox, header_pieces_, call.stream());
    call.copy_bytes(receive, inbox, bytes * ranks_);
    call.wait();
  }

 private:
  /// Polls the stream and NCCL's asynchronous error. NCCL's kernels hang on a dead peer, and so
  /// would `cudaStreamSynchronize`.
  void wait_or_fail(cudaStream_t stream) const {
    for (;; std::this_thread::yield()) {
      const cudaError_t progress = cudaStreamQuery(stream);
      if (progress != cudaErrorNotReady) check(progress, "an exchange over NCCL");
      check_nccl(ncclInProgress);
      if (progress == cudaSuccess) return;
    }
  }

  /// Throws on an error. Polls while `status` is `ncclInProgress`, since a non-blocking
  /// communicator has not queued its work until then.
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
  owned_stream header_stream_;
  buffer<std::byte> headers_;
  std::vector<piece> header_pieces_;
};

}  // namespace cubby::detail::sharded
