/// Compiled ODE and DAE models: their derivatives, their sparse Jacobians, batches of them,
/// and their solutions.
#pragma once

#include <cubby/core.cuh>
#include <cubby/model/batch.cuh>
#include <cubby/model/compiled_solver.cuh>
#include <cubby/model/external.cuh>
#include <cubby/model/instance.cuh>
#include <cubby/model/matrices.cuh>
#include <cubby/model/names.cuh>
#include <cubby/model/solve.cuh>
#include <cubby/model/sparsity.cuh>
