// moments.c includes this for each type of element, `Stored`, which TO_REAL makes a `Real`, and
// each type of arithmetic, `Sum`. LANE_VALUE deals out a step's elements, four to each lane.

// A value that is masked counts as the pivot, and so adds nothing.
ALWAYS_INLINE Sum NAMED(distance)(Real value, Real pivot, bool masks) {
  if (masks) {
    __typeof__(BITS_OF(value)) keep = ABSOLUTE(value) < INFINITY ? -1 : 0;
    value = REAL_OF((BITS_OF(value) & keep) | (BITS_OF(pivot) & ~keep));
  }
  return (Sum)value - (Sum)pivot;
}

ALWAYS_INLINE void NAMED(add_run)(const Stored *run, Real pivot, bool masks, double *restrict sums,
                                  double *restrict squares) {
  EACH_LANE {
    Sum lane_sum = -0.0F;
    Sum lane_squares = -0.0F;
    UNROLL_8 for (size_t step = 0; step < RUN; step += STEP) {
      Sum distances[4];
      Sum squared[4];
      UNROLL_8 for (size_t k = 0; k < 4; k++) {
        Real value = LANE_VALUE(run + step, k, lane);
        distances[k] = NAMED(distance)(value, pivot, masks);
        squared[k] = distances[k] * distances[k];
      }
      lane_sum += SUM_OF_FOUR(distances);
      lane_squares += SUM_OF_FOUR(squared);
    }
    sums[lane] += lane_sum;
    squares[lane] += lane_squares;
  }
}

VECTORISED static Moments NAMED(sum_moments)(const Stored *values, size_t count, Real pivot,
                                             bool masks) {
  double sums[LANES] = {0};
  double squares[LANES] = {0};
  size_t at = 0;
  for (; at + RUN <= count; at += RUN) {
    if (masks)
      NAMED(add_run)(values + at, pivot, true, sums, squares);
    else
      NAMED(add_run)(values + at, pivot, false, sums, squares);
  }
  Moments moments = {sum_of_lanes(sums), sum_of_lanes(squares)};
  for (; at < count; at++) {
    double distance = NAMED(distance)(TO_REAL(values[at]), pivot, true);
    moments.sum += distance;
    moments.squares += distance * distance;
  }
  return moments;
}

Moments NAMED(moments)(const Stored *values, size_t count, Real pivot, bool masks) {
  return NAMED(sum_moments)(values, count, pivot, masks);
}

#undef Stored
#undef TO_REAL
#undef LANE_VALUE
#undef Real
#undef Sum
#undef NAMED
