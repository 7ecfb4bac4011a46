#include "geam.cuh"

namespace binding {

csr_arrays geam_complex(std::size_t columns, const scaled_matrix& a, const scaled_matrix& b,
                        const place& at) {
  return geam_of<float2, double2>(columns, a, b, at);
}

}  // namespace binding
