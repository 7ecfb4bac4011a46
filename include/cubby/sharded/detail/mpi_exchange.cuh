// The exchange over MPI. It uses only collectives, which cannot match the user's own messages.
#pragma once

#include <mpi.h>

#include <cubby/sharded/exchange.cuh>

namespace cubby::detail::sharded {

class mpi_exchange final : public rank_exchange {
 public:
  explicit mpi_exchange(MPI_Comm communicator) : communicator_(communicator) {
    int started = 0;
    int ended = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (started == 0 || ended != 0) throw invalid_argument("cubby::over_mpi: MPI is not running");
    int is_inter = 0;
    if (communicator != MPI_COMM_NULL) check_mpi(MPI_Comm_test_inter(communicator, &is_inter));
    if (communicator == MPI_COMM_NULL || is_inter != 0) {
      throw invalid_argument("cubby::over_mpi: the communicator is null or an intercommunicator");
    }
    check_mpi(MPI_Comm_rank(communicator, &rank_));
    check_mpi(MPI_Comm_size(communicator, &ranks_));
    counts_and_offsets_.resize(4 * static_cast<std::size_t>(ranks_));
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int ranks() const override { return ranks_; }
  [[nodiscard]] int device() const override { return -1; }

  void all_to_all(const std::byte* send, const std::vector<piece>& sent, std::byte* receive,
                  const std::vector<piece>& received, cuda::stream_ref) override {
    const int* out = as_ints(sent, counts_and_offsets_.data());
    const int* in = as_ints(received, counts_and_offsets_.data() + 2 * ranks_);
    // Some MPIs take two null buffers for one that is aliased.
    std::byte unused[2];
    check_mpi(MPI_Alltoallv(send != nullptr ? send : unused, out, out + ranks_, MPI_BYTE,
                            receive != nullptr ? receive : unused + 1, in, in + ranks_, MPI_BYTE,
                            communicator_));
  }

  void swap_notes(const void* send, void* receive, std::size_t bytes) override {
    const auto count = static_cast<int>(bytes);
    check_mpi(MPI_Alltoall(send, count, MPI_BYTE, receive, count, MPI_BYTE, communicator_));
  }

 private:
  /// Every count, then every offset.
  int* as_ints(const std::vector<piece>& pieces, int* ints) const {
    for (int i = 0; i < ranks_; ++i) {
      ints[i] = static_cast<int>(pieces[i].bytes);
      ints[ranks_ + i] = static_cast<int>(pieces[i].offset);
    }
    return ints;
  }

  static void check_mpi(int status) {
    if (status == MPI_SUCCESS) return;
    char text[MPI_MAX_ERROR_STRING] = {};
    int length = 0;
    MPI_Error_string(status, text, &length);
    throw communication_error(message("cubby: MPI failed: ", text));
  }

  MPI_Comm communicator_;
  int rank_ = 0;
  int ranks_ = 0;
  std::vector<int> counts_and_offsets_;
};

}  // namespace cubby::detail::sharded
