// What other parts may use of this one's inside: factors that are numbers or lie in memory.
#pragma once

#include <cubby/sparse/detail/scalar.cuh>
#include <cubby/sparse/detail/scalar_argument.cuh>
