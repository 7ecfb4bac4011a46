#pragma once

#include <cubby/hash/map.cuh>
#include <cubby/sparse/matrix.cuh>

struct shared_work {
  cubby::host_hash_map<int, int> counts{0};
  cubby::host_csr_matrix<double> sum;
  cubby::buffer<int> on_device;
  int device_total = 0;
};

// One body, compiled by both compilers. Each call counts every key once and adds the identity to
// the sum.
using stage = void(shared_work& work, const std::vector<int>& keys);
stage stage_cpp, stage_cu;
