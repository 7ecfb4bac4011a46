#include "geam.cuh"

namespace binding {

csr_arrays geam_integer(std::size_t columns, const scaled_matrix& a, const scaled_matrix& b,
                        const std::optional<csr_arrays>& room, const place& at) {
  return geam_of<std::int32_t, std::int64_t>(columns, a, b, room, at);
}

}  // namespace binding
