/* Heat on a square of GRID x GRID points, with inputs conductivity, source and initial warmth. The
 * edge is held at zero by algebraic rows. Inside, the heat capacity 2 + t scales each derivative,
 * and M also couples a point to its left neighbour. The output is the middle point's square. */
/* NOLINTNEXTLINE(performance-enum-size): C cannot choose it */
enum { states = GRID * GRID, inputs = 3, outputs = 1, stops = 0, has_mass = 1 };

API struct row equation(enum part part, uint32_t i, real t, const real* u, const real* p) {
  const uint32_t x = i % GRID, y = i / GRID, middle = states / 2;
  const int edge = x == 0 || y == 0 || x == GRID - 1 || y == GRID - 1;
  struct row row = row_with(0, 0, 0, 0);
  if (part == part_out) {
    return and_state(row_with(u[middle] * u[middle], 0, 0, 0), middle, 2 * u[middle]);
  }
  if (part == part_start || part == part_reset) return edge ? row : row_with(p[2] * x, 0, 0, x);
  if (part == part_mass) {
    if (!edge && x > 1) row = and_state(row, i - 1, (real)0.25);
    return edge ? row : and_state(row, i, 2 + t);
  }
  if (edge) return and_state(row_with(u[i], 0, 0, 0), i, 1);
  const real curvature = u[i - GRID] + u[i - 1] - 4 * u[i] + u[i + 1] + u[i + GRID];
  row = row_with(p[0] * curvature + p[1] * t, curvature, t, 0);
  row = and_state(and_state(row, i - GRID, p[0]), i - 1, p[0]);
  return and_state(and_state(and_state(row, i, -4 * p[0]), i + 1, p[0]), i + GRID, p[0]);
}
