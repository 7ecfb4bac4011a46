/* y' = r y (1 - y/k) from y0, with inputs r, k and y0. It stops at half of k, and then drops to a
 * share r of y. It has no outputs and no mass matrix. */
enum { states = 1, inputs = 3, outputs = 0, stops = 1, has_mass = 0 };

API struct row equation(enum part part, uint32_t i, real t, const real* u, const real* p) {
  (void)i, (void)t;
  const real y = u[0], r = p[0], k = p[1];
  if (part == part_start) return row_with(p[2] + MODEL_OFFSET, 0, 0, 1);
  if (part == part_stop) return and_state(row_with(y - k / 2, 0, (real)-0.5, 0), 0, 1);
  if (part == part_reset) return and_state(row_with(r * y, y, 0, 0), 0, r);
  return and_state(row_with(r * y * (1 - y / k), y * (1 - y / k), r * y * y / (k * k), 0), 0,
                   r * (1 - 2 * y / k));
}
