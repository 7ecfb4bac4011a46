// Robertson's kinetics and HIRES as they would be written by hand, with their Jacobians.
#pragma once

#include <cubby/model/dimensions.cuh>

namespace bench {

template <unsigned States, unsigned Inputs>
struct plain_ode {
  using value_type = double;

  static constexpr CUBBY_HD void get_dims(unsigned* states, unsigned* inputs, unsigned* outputs,
                                          unsigned* data, unsigned* stops, unsigned* has_mass) {
    *states = States;
    *inputs = *data = Inputs;
    *outputs = *stops = *has_mass = 0;
  }

  static CUBBY_HD void set_inputs(const double* inputs, double* p) {
    for (unsigned i = 0; i < Inputs; ++i) p[i] = inputs[i];
  }

  static CUBBY_HD void set_u0(double* u, double*, unsigned, unsigned) {
    for (unsigned i = 0; i < States; ++i) u[i] = i == 0 ? 1 : 0;
  }
};

struct robertson_ode : plain_ode<3, 3> {
  static CUBBY_HD void rhs(double, const double* u, double* p, double* f, unsigned, unsigned) {
    f[0] = -p[0] * u[0] + p[1] * u[1] * u[2];
    f[2] = p[2] * u[1] * u[1];
    f[1] = -f[0] - f[2];
  }

  static CUBBY_HD void rhs_grad(double, const double* u, const double* du, const double* p, double*,
                                const double*, double* df, unsigned, unsigned) {
    df[0] = -p[0] * du[0] + p[1] * (du[1] * u[2] + u[1] * du[2]);
    df[2] = 2 * p[2] * u[1] * du[1];
    df[1] = -df[0] - df[2];
  }
};

struct hires_ode : plain_ode<8, 2> {
  static CUBBY_HD void set_u0(double* u, double* p, unsigned, unsigned) {
    plain_ode::set_u0(u, p, 0, 1);
    u[7] = 0.0057;
  }

  static CUBBY_HD void rhs(double, const double* u, double* p, double* f, unsigned, unsigned) {
    react(u, p[0], p[1] * u[5] * u[7], f);
  }

  static CUBBY_HD void rhs_grad(double, const double* u, const double* du, const double* p, double*,
                                const double*, double* df, unsigned, unsigned) {
    react(du, 0, p[1] * (du[5] * u[7] + u[5] * du[7]), df);
  }

  static CUBBY_HD void react(const double* u, double light, double bound, double* f) {
    f[0] = -1.71 * u[0] + 0.43 * u[1] + 8.32 * u[2] + light;
    f[1] = 1.71 * u[0] - 8.75 * u[1];
    f[2] = -10.03 * u[2] + 0.43 * u[3] + 0.035 * u[4];
    f[3] = 8.32 * u[1] + 1.71 * u[2] - 1.12 * u[3];
    f[4] = -1.745 * u[4] + 0.43 * u[5] + 0.43 * u[6];
    f[5] = -bound + 0.69 * u[3] + 1.71 * u[4] - 0.43 * u[5] + 0.69 * u[6];
    f[6] = bound - 1.81 * u[6];
    f[7] = -f[6];
  }
};

}  // namespace bench
