#include "geam.cuh"

namespace binding {

csr_arrays geam_real(std::size_t columns, const scaled_matrix& a, const scaled_matrix& b,
                     const std::optional<csr_arrays>& room, const place& at) {
  return geam_of<float, double>(columns, a, b, room, at);
}

}  // namespace binding
