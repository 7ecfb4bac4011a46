// The host-space halves of the tests that feed the shared logic the most awkward input.
// NOLINTBEGIN(bugprone-suspicious-include)
#include "embedding/random.cu"
#include "hash/random_packed.cu"
#include "hash/random_wide.cu"
#include "soa/algorithms.cu"
#include "sparse/geam.cu"
#include "sparse/structure.cu"
// NOLINTEND(bugprone-suspicious-include)
