// What other parts may use of the bulk calls: lookups, insertion, the census, and the scattering of
// a tile into bins.
#pragma once

#include <cubby/hash/detail/bulk/census.cuh>
#include <cubby/hash/detail/bulk/insert.cuh>
#include <cubby/hash/detail/bulk/lookup.cuh>
