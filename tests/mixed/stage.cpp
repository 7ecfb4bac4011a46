#include <cubby/sparse/geam.cuh>

#include "stage.hpp"

void STAGE(shared_work& work, const std::vector<int>& keys) {
  work.counts.insert_or_apply(keys, std::vector<int>(keys.size(), 1), cubby::sum{});
  cubby::geam(1, work.sum, 1, cubby::host_csr_matrix<double>::identity(work.sum.rows()), work.sum);
  // Transfers of plain memory launch nothing, so they need no CUDA compiler.
  if (!work.on_device.empty()) work.device_total += cubby::to_host(work.on_device)[0];
}
