// compare.c includes this for each type of value, `Real`, and type of arithmetic, `Sum`. All the
// values are finite.

ALWAYS_INLINE Sum NAMED(dot_of_four)(const Sum *x, const Sum *y) {
  Sum products[4] = {x[0] * y[0], x[1] * y[1], x[2] * y[2], x[3] * y[3]};
  return SUM_OF_FOUR(products);
}

ALWAYS_INLINE void NAMED(add_run)(const Real *a, const Real *b, Lanes *restrict lanes) {
  EACH_LANE {
    Sum gap_squares = -0.0F;
    Sum a_squares = -0.0F;
    Sum b_squares = -0.0F;
    Sum products = -0.0F;
    UNROLL_8 for (size_t step = 0; step < RUN; step += STEP) {
      Sum x[4];
      Sum y[4];
      Sum gaps[4];
      UNROLL_8 for (size_t k = 0; k < 4; k++) {
        x[k] = a[step + k * LANES + lane];
        y[k] = b[step + k * LANES + lane];
        gaps[k] = x[k] - y[k];
      }
      gap_squares += NAMED(dot_of_four)(gaps, gaps);
      a_squares += NAMED(dot_of_four)(x, x);
      b_squares += NAMED(dot_of_four)(y, y);
      products += NAMED(dot_of_four)(x, y);
    }
    lanes->gap_squares[lane] += gap_squares;
    lanes->a_squares[lane] += a_squares;
    lanes->b_squares[lane] += b_squares;
    lanes->products[lane] += products;
  }
}

VECTORISED static Comparison NAMED(sum)(const Real *a, const Real *b, size_t count) {
  Lanes lanes = {0};
  size_t at = 0;
  for (; at + RUN <= count; at += RUN) NAMED(add_run)(a + at, b + at, &lanes);
  Comparison sums = {.gap_squares = sum_of_lanes(lanes.gap_squares),
                     .a_squares = sum_of_lanes(lanes.a_squares),
                     .b_squares = sum_of_lanes(lanes.b_squares),
                     .products = sum_of_lanes(lanes.products)};
  for (; at < count; at++) {
    double x = a[at];
    double y = b[at];
    sums.gap_squares += (x - y) * (x - y);
    sums.a_squares += x * x;
    sums.b_squares += y * y;
    sums.products += x * y;
  }

  __typeof__(BITS_OF((Sum)0)) largest_gap = 0, differing = 0;
  for (size_t i = 0; i < count; i++) {
    Sum gap = ABSOLUTE((Sum)a[i] - (Sum)b[i]);
    largest_gap = HIGHER(largest_gap, BITS_OF(gap));
    differing += BITS_OF(gap) != 0;
  }
  sums.largest_gap = REAL_OF(largest_gap);
  sums.differing = differing;
  return sums;
}

#undef Real
#undef Sum
#undef NAMED
