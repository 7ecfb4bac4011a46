// One program for the transports, so that the map's kernels are compiled once. The MPI tests run
// under mpiexec.
#include <catch2/catch_session.hpp>

#include <cubby/sharded.cuh>

#include "sharded/checks.cuh"

using namespace test;

#ifdef WITH_MPI
namespace {

cubby::exchange_ptr world() {
  int running = 0;
  MPI_Initialized(&running);
  if (running == 0) {
    CHECK_ERROR(cubby::over_mpi(MPI_COMM_WORLD), cubby::invalid_argument, "MPI is not running");
    MPI_Init(nullptr, nullptr);
    CHECK_ERROR(cubby::over_mpi(MPI_COMM_NULL), cubby::invalid_argument, "is null");
  }
  return cubby::over_mpi(MPI_COMM_WORLD);
}

}  // namespace

TEST_CASE("MPI on the host") { check_sharded_map(context<host_space>(), world()); }

#ifdef __CUDACC__
TEST_CASE("MPI on the device") {
  const cubby::exchange_ptr transport = world();
  check_sharded_map(gpu(), transport);
}
#endif
#endif

#if defined(WITH_NCCL) && defined(__CUDACC__)
TEST_CASE("NCCL") {
  const gpu on;
  const int device = 0;
  ncclComm_t communicator{};
  REQUIRE(ncclCommInitAll(&communicator, 1, &device) == ncclSuccess);
  check_sharded_map(on, cubby::over_nccl(communicator));
  CHECK_ERROR(sharded_map<host_space>(cubby::over_nccl(communicator), 0), cubby::invalid_argument,
              "takes only device memory");
  ncclCommDestroy(communicator);
}
#endif

int main(int argc, char** argv) try {
  const int status = Catch::Session().run(argc, argv);
#ifdef WITH_MPI
  int running = 0;
  MPI_Initialized(&running);
  if (running != 0) MPI_Finalize();
#endif
  return status;
} catch (...) {
  return 1;
}
