/* The functions of the DiffSL interface, for a model that gives its equations row by row.
 *
 * They are as awkward as a generated module's: the equations read derived values that only set_u0
 * refreshes, derivatives read a state that only an evaluation stores, seeds are destroyed, and
 * primal results are spoiled. This file is C, and can also be the body of a C++ struct.
 *
 * data holds the inputs, the inputs doubled, and the last state that was evaluated. */

/* NOLINTNEXTLINE(performance-enum-size): C cannot choose it */
enum { derived = inputs, stored_state = 2 * inputs, data_length = 2 * inputs + states };

API struct row row_of(enum part part, uint32_t i, real t, const real* data) {
  real p[inputs];
  for (int k = 0; k < inputs; ++k) p[k] = data[derived + k] / 2;
  return equation(part, i, t, data + stored_state, p);
}

API uint32_t rows_in(enum part part) {
  if (part == part_out) return outputs;
  return part == part_stop ? (uint32_t)stops : (uint32_t)states;
}

API uint32_t share(uint32_t length, uint32_t tid, uint32_t nt) {
  return (uint32_t)((uint64_t)tid * length / nt);
}

API void store_state(const real* u, real* data, uint32_t tid, uint32_t nt) {
  for (uint32_t i = share(states, tid, nt); i < share(states, tid + 1, nt); ++i) {
    data[stored_state + i] = u[i];
  }
  BARRIER(nt);
}

API void values(enum part part, real t, real* data, real* result, uint32_t tid, uint32_t nt) {
  for (uint32_t i = share(rows_in(part), tid, nt); i < share(rows_in(part), tid + 1, nt); ++i) {
    result[i] = row_of(part, i, t, data).value;
  }
}

/* NOLINTBEGIN(modernize-use-nullptr): C has none */

/* Without du, differentiates by the inputs alone. */
API void forward(enum part part, real t, const real* du, const real* data, real* ddata,
                 const real* result, real* dresult, uint32_t tid, uint32_t nt) {
  if (!du) {
    for (int k = 0; tid == 0 && k < inputs; ++k) ddata[derived + k] = 2 * ddata[k];
    BARRIER(nt);
  }
  for (uint32_t i = share(rows_in(part), tid, nt); i < share(rows_in(part), tid + 1, nt); ++i) {
    const struct row row = row_of(part, i, t, data);
    real sum = 0;
    for (int k = 0; du && k < row.count; ++k) sum += row.by_state[k] * du[row.column[k]];
    for (int k = 0; k < inputs; ++k) sum += row.by_input[k] * ddata[derived + k] / 2;
    dresult[i] = sum;
    ((real*)result)[i] = -777;
  }
}

API void reverse(enum part part, real t, real* du, const real* data, real* ddata, real* dresult,
                 uint32_t tid) {
  for (uint32_t i = 0; tid == 0 && i < rows_in(part); ++i) {
    const struct row row = row_of(part, i, t, data);
    for (int k = 0; du && k < row.count; ++k) du[row.column[k]] += row.by_state[k] * dresult[i];
    for (int k = 0; k < inputs; ++k) {
      ddata[du ? derived + k : k] += row.by_input[k] * dresult[i] / (du ? 2 : 1);
    }
    dresult[i] = 0;
  }
}

#define VALUE(name, part)                                                                     \
  API void name(real t, const real* u, real* data, real* result, uint32_t tid, uint32_t nt) { \
    store_state(u, data, tid, nt);                                                            \
    values(part, t, data, result, tid, nt);                                                   \
  }

#define DERIVATIVES(name, part)                                                                    \
  API void name##_grad(real t, const real* u, const real* du, const real* data, real* ddata,       \
                       const real* result, real* dresult, uint32_t tid, uint32_t nt) {             \
    (void)u;                                                                                       \
    forward(part, t, du, data, ddata, result, dresult, tid, nt);                                   \
  }                                                                                                \
  API void name##_sgrad(real t, const real* u, const real* data, real* ddata, const real* result,  \
                        real* dresult, uint32_t tid, uint32_t nt) {                                \
    (void)u;                                                                                       \
    forward(part, t, NULL, data, ddata, result, dresult, tid, nt);                                 \
  }                                                                                                \
  API void name##_rgrad(real t, const real* u, real* du, const real* data, real* ddata,            \
                        const real* result, real* dresult, uint32_t tid, uint32_t nt) {            \
    (void)u, (void)result, (void)nt;                                                               \
    reverse(part, t, du, data, ddata, dresult, tid);                                               \
  }                                                                                                \
  API void name##_srgrad(real t, const real* u, const real* data, real* ddata, const real* result, \
                         real* dresult, uint32_t tid, uint32_t nt) {                               \
    (void)u, (void)result, (void)nt;                                                               \
    reverse(part, t, NULL, data, ddata, dresult, tid);                                             \
  }

VALUE(rhs, part_rhs)
VALUE(calc_out, part_out)
VALUE(calc_stop, part_stop)
DERIVATIVES(rhs, part_rhs)
DERIVATIVES(calc_out, part_out)

#if FORM >= 30
VALUE(reset, part_reset)
DERIVATIVES(reset, part_reset)
#define AND_HAS_RESET , uint32_t* has_reset
#define AND_MODEL_INDEX , uint32_t model_index
#define IF_LATER(statement) statement
#else
#define AND_HAS_RESET
#define AND_MODEL_INDEX
#define IF_LATER(statement)
#endif

#if FORM >= 34
DERIVATIVES(calc_stop, part_stop)
#endif

API void get_dims(uint32_t* n_states, uint32_t* n_inputs, uint32_t* n_outputs, uint32_t* n_data,
                  uint32_t* n_stops, uint32_t* with_mass AND_HAS_RESET) {
  *n_states = states;
  *n_inputs = inputs;
  *n_outputs = outputs;
  *n_data = data_length;
  *n_stops = stops;
  *with_mass = has_mass;
  IF_LATER(*has_reset = 1;)
}

API void set_inputs(const real* p, real* data AND_MODEL_INDEX) {
  for (int k = 0; k < inputs; ++k) data[k] = p[k];
  IF_LATER(chosen_model = model_index;)
}

API void get_inputs(real* p, const real* data) {
  for (int k = 0; k < inputs; ++k) p[k] = data[k];
}

API void set_inputs_grad(const real* p, const real* dp, const real* data,
                         real* ddata AND_MODEL_INDEX) {
  (void)p, (void)data;
  for (int k = 0; k < inputs; ++k) ddata[k] = dp[k];
  IF_LATER(chosen_model = model_index;)
}

API void set_inputs_rgrad(const real* p, real* dp, const real* data, real* ddata AND_MODEL_INDEX) {
  (void)p, (void)data;
  for (int k = 0; k < inputs; ++k) {
    dp[k] += ddata[k];
    ddata[k] = 0;
  }
  IF_LATER(chosen_model = model_index;)
}

API void set_u0(real* u, real* data, uint32_t tid, uint32_t nt) {
  for (int k = 0; tid == 0 && k < inputs; ++k) data[derived + k] = 2 * data[k];
  BARRIER(nt);
  values(part_start, 0, data, u, tid, nt);
}

API void set_u0_grad(const real* u, real* du, const real* data, real* ddata, uint32_t tid,
                     uint32_t nt) {
  forward(part_start, 0, NULL, data, ddata, u, du, tid, nt);
}

API void set_u0_sgrad(const real* u, real* du, const real* data, real* ddata, uint32_t tid,
                      uint32_t nt) {
  forward(part_start, 0, NULL, data, ddata, u, du, tid, nt);
}

API void set_u0_rgrad(const real* u, real* du, const real* data, real* ddata, uint32_t tid,
                      uint32_t nt) {
  (void)u, (void)nt;
  reverse(part_start, 0, NULL, data, ddata, du, tid);
  for (int k = 0; tid == 0 && k < inputs; ++k) {
    ddata[k] += 2 * ddata[derived + k];
    ddata[derived + k] = 0;
  }
}

API void mass(real t, const real* v, real* data, real* mv, uint32_t tid, uint32_t nt) {
  for (uint32_t i = share(states, tid, nt); has_mass && i < share(states, tid + 1, nt); ++i) {
    const struct row row = row_of(part_mass, i, t, data);
    mv[i] = 0;
    for (int k = 0; k < row.count; ++k) mv[i] += row.by_state[k] * v[row.column[k]];
  }
}

API void mass_rgrad(real t, const real* v, real* dv, const real* data, real* ddata, const real* mv,
                    real* dmv, uint32_t tid, uint32_t nt) {
  (void)v, (void)mv, (void)nt;
  if (has_mass) reverse(part_mass, t, dv, data, ddata, dmv, tid);
}

API void set_id(real* id) {
  const real zeros[data_length] = {0};
  for (uint32_t i = 0; has_mass && i < states; ++i) {
    const struct row row = row_of(part_mass, i, 0, zeros);
    id[i] = row.count == 1 && row.by_state[0] == 1 ? 1 : 0;
  }
}

/* NOLINTEND(modernize-use-nullptr) */

#undef VALUE
#undef DERIVATIVES
#undef AND_HAS_RESET
#undef AND_MODEL_INDEX
#undef IF_LATER
