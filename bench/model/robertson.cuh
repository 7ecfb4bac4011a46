// Robertson's chemical kinetics as a DAE, with the three rates as inputs:
//   x' = -a x + b y z,   y' = a x - b y z - c y^2,   0 = 1 - x - y - z.
// The functions have the names and signatures of a compiled DiffSL model's.
#pragma once

#include <cubby/model.cuh>

namespace bench {

struct robertson {
  using value_type = double;
  using count = std::uint32_t;

  static __host__ __device__ void get_dims(count* states, count* inputs, count* outputs,
                                           count* data, count* stops, count* has_mass) {
    *states = *inputs = *data = 3;
    *outputs = *stops = 0;
    *has_mass = 1;
  }

  static __host__ __device__ void set_inputs(const double* inputs, double* data) {
    for (int i = 0; i < 3; ++i) data[i] = inputs[i];
  }

  static __host__ __device__ void set_u0(double* u, double* /*data*/, count, count) {
    u[0] = 1;
    u[1] = u[2] = 0;
  }

  static __host__ __device__ void rhs(double /*t*/, const double* u, double* rate, double* f, count,
                                      count) {
    f[0] = -rate[0] * u[0] + rate[1] * u[1] * u[2];
    f[1] = -f[0] - rate[2] * u[1] * u[1];
    f[2] = 1 - u[0] - u[1] - u[2];
  }

  static __host__ __device__ void rhs_grad(double /*t*/, const double* u, const double* du,
                                           const double* rate, double* /*ddata*/,
                                           const double* /*f*/, double* df, count, count) {
    df[0] = -rate[0] * du[0] + rate[1] * (du[1] * u[2] + u[1] * du[2]);
    df[1] = -df[0] - 2 * rate[2] * u[1] * du[1];
    df[2] = -du[0] - du[1] - du[2];
  }

  static __host__ __device__ void mass(double /*t*/, const double* v, double* /*data*/, double* mv,
                                       count, count) {
    mv[0] = v[0];
    mv[1] = v[1];
    mv[2] = 0;
  }
};

}  // namespace bench
