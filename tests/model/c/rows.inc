/* One row of a function, with its partial derivatives. */
struct row {
  real value;
  int count;
  uint32_t column[5];
  real by_state[5];
  real by_input[3];
};

/* NOLINTNEXTLINE(performance-enum-size): C cannot choose it */
enum part { part_start, part_rhs, part_mass, part_out, part_stop, part_reset };

API struct row row_with(real value, real by_first, real by_second, real by_third) {
  const struct row row = {value, 0, {0}, {0}, {by_first, by_second, by_third}};
  return row;
}

API struct row and_state(struct row row, uint32_t column, real slope) {
  row.column[row.count] = column;
  row.by_state[row.count++] = slope;
  return row;
}
