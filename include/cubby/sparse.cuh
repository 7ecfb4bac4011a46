/// CSR matrices, their sums and products, and Matrix Market files.
#pragma once

#include <cubby/core.cuh>
#include <cubby/sparse/assembly_plan.cuh>
#include <cubby/sparse/diagonal.cuh>
#include <cubby/sparse/elementwise.cuh>
#include <cubby/sparse/galerkin_plan.cuh>
#include <cubby/sparse/geam.cuh>
#include <cubby/sparse/linear_combination.cuh>
#include <cubby/sparse/linear_combination_plan.cuh>
#include <cubby/sparse/matrix.cuh>
#include <cubby/sparse/matrix_market.cuh>
#include <cubby/sparse/plan.cuh>
#include <cubby/sparse/spgemm.cuh>
#include <cubby/sparse/spgemm_plan.cuh>
#include <cubby/sparse/spmm.cuh>
#include <cubby/sparse/spmv.cuh>
#include <cubby/sparse/spmv_plan.cuh>
#include <cubby/sparse/submatrix.cuh>
#include <cubby/sparse/tidy.cuh>
#include <cubby/sparse/transpose.cuh>
