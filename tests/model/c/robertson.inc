/* Robertson's kinetics as a DAE, with the three rates as inputs. The outputs are the first two
 * reactions' speeds. */
/* NOLINTNEXTLINE(performance-enum-size): C cannot choose it */
enum { states = 3, inputs = 3, outputs = 2, stops = 1, has_mass = 1 };

API struct row equation(enum part part, uint32_t i, real t, const real* u, const real* p) {
  (void)t;
  const real x = u[0], y = u[1], z = u[2];
  const struct row none = row_with(0, 0, 0, 0);
  if (part == part_start || part == part_reset) return row_with(i == 0 ? 1 : 0, 0, 0, 0);
  if (part == part_mass) return i < 2 ? and_state(none, i, 1) : none;
  if (part == part_stop) return and_state(row_with(z - (real)0.5, 0, 0, 0), 2, 1);
  if (part == part_out && i == 0) return and_state(row_with(p[0] * x, x, 0, 0), 0, p[0]);
  if (part == part_out) {
    return and_state(and_state(row_with(p[1] * y * z, 0, y * z, 0), 1, p[1] * z), 2, p[1] * y);
  }
  if (i == 2) {
    return and_state(and_state(and_state(row_with(1 - x - y - z, 0, 0, 0), 0, -1), 1, -1), 2, -1);
  }
  const real sign = i == 0 ? 1 : -1, third = i == 0 ? 0 : 1;
  struct row row = row_with(sign * (p[1] * y * z - p[0] * x) - third * p[2] * y * y, -sign * x,
                            sign * y * z, -third * y * y);
  row = and_state(row, 0, -sign * p[0]);
  row = and_state(row, 1, sign * p[1] * z - third * 2 * p[2] * y);
  return and_state(row, 2, sign * p[1] * y);
}
