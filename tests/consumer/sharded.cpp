#include <cubby/sharded.cuh>

int main() try {
  MPI_Init(nullptr, nullptr);
  cubby::sharded_hash_map<int, int, cubby::host_space> map(cubby::over_mpi(MPI_COMM_WORLD), 0);
  const std::size_t added = map.insert(std::vector{1, 2, 1}, std::vector{3, 4, 5});
  MPI_Finalize();
  return added == 2 ? 0 : 1;
} catch (...) {
  return 1;
}
