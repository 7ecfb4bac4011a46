// The C models again, as structs that kernels can call.
#pragma once

#include <cubby/model/dimensions.cuh>

namespace test {

#define API static CUBBY_HD
#define BARRIER(nt) cubby::model_barrier(nt)
#define FORM 25
#define GRID 7
// clang-format off
struct robertson {
  using value_type = double;
  using real = double;
#include "model/c/rows.inc"
#include "model/c/robertson.inc"
#include "model/c/interface.inc"
};

struct heat {
  static constexpr bool threaded = true;
  static constexpr bool varying_mass = true;
  using value_type = float;
  using real = float;
#include "model/c/rows.inc"
#include "model/c/heat.inc"
#include "model/c/interface.inc"
};
// clang-format on

}  // namespace test
