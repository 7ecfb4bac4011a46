/* x' = r from the time lag on, and y' = r until y is past the level, and then 3 r. The inputs are
 * r, lag and level. F also falls by 1 at the fixed time 2.5. With HAS_MASS, M is the identity. */
enum { states = 2, inputs = 3, outputs = 0, stops = 0, has_mass = HAS_MASS };

API struct row equation(enum part part, uint32_t i, real t, const real* u, const real* p) {
  if (part == part_start) return row_with(MODEL_OFFSET, 0, 0, 0);
  if (part == part_mass) return and_state(row_with(u[i], 0, 0, 0), i, 1);
  const real share = i == 0 ? (real)(t >= p[1]) : u[1] >= p[2] ? 3 : 1;
  return row_with(share * p[0] - (real)(t >= 2.5), share, 0, 0);
}
