#include "analysis/difference.h"

#include "kernel/decode.h"
#include "kernel/scaled.h"
#include "kernel/vector.h"
#include "read/content.h"

static void add_scaled(ScaledSum *to, ScaledSum more) {
  if (more.sum == 0) return;
  if (to->sum == 0 || more.exponent > to->exponent)
    *to = (ScaledSum){ldexp(to->sum, to->exponent - more.exponent), more.exponent};
  to->sum +=
      more.exponent == to->exponent ? more.sum : ldexp(more.sum, more.exponent - to->exponent);
}

static void merge(void *result, const void *later) {
  Difference *to = result;
  const Difference *more = later;
  to->bits_differ |= more->bits_differ;
  to->differing += more->differing;
  to->max_abs = larger(to->max_abs, more->max_abs);
  add_scaled(&to->distance, more->distance);
  add_scaled(&to->a, more->a);
  add_scaled(&to->b, more->b);
  add_scaled(&to->product, more->product);
}

typedef struct {
  double distances[LANES], a_squares[LANES], b_squares[LANES], products[LANES];
  float largest[LANES];
  int32_t differing[LANES];
} Lanes;

// False if a value was not finite, or a difference overflowed.
ALWAYS_INLINE bool join_lanes(Lanes *lanes, Difference *part) {
#pragma GCC unroll 4
  for (int half = LANES / 2; half; half /= 2) {
    for (int lane = 0; lane < half; lane++) {
      lanes->distances[lane] += lanes->distances[half + lane];
      lanes->a_squares[lane] += lanes->a_squares[half + lane];
      lanes->b_squares[lane] += lanes->b_squares[half + lane];
      lanes->products[lane] += lanes->products[half + lane];
      lanes->largest[lane] = higher(lanes->largest[lane], lanes->largest[half + lane]);
      lanes->differing[lane] += lanes->differing[half + lane];
    }
  }
  *part = (Difference){.differing = (uint64_t)*lanes->differing,
                       .max_abs = *lanes->largest,
                       .distance.sum = *lanes->distances,
                       .a.sum = *lanes->a_squares,
                       .b.sum = *lanes->b_squares,
                       .product.sum = *lanes->products};
  return isfinite(part->distance.sum + part->a.sum + part->b.sum + part->max_abs);
}

ALWAYS_INLINE float dot_of_four(const float *x, const float *y) {
  return sum_of_four(x[0] * y[0], x[1] * y[1], x[2] * y[2], x[3] * y[3]);
}

// `count` is whole runs. False unless the sums stayed within float32's range.
VECTORISED static bool compare_floats_quickly(const float *a, const float *b, size_t count,
                                              Difference *part) {
  Lanes lanes = {0};
  for (size_t run = 0; run < count; run += RUN) {
    EACH_LANE {
      float distances = 0, a_squares = 0, b_squares = 0, products = 0,
            largest = lanes.largest[lane];
      int32_t differing = 0;
#pragma GCC unroll 8
      for (size_t step = 0; step < RUN; step += STEP) {
        float x[4], y[4], gaps[4];
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++) {
          x[k] = step_value(a, false, run + step, lane, k);
          y[k] = step_value(b, false, run + step, lane, k);
          gaps[k] = fabsf(x[k] - y[k]);
          differing += x[k] != y[k];
        }
        largest = higher(largest, higher(higher(gaps[0], gaps[1]), higher(gaps[2], gaps[3])));
        distances += dot_of_four(gaps, gaps);
        a_squares += dot_of_four(x, x);
        b_squares += dot_of_four(y, y);
        products += dot_of_four(x, y);
      }
      lanes.distances[lane] += distances;
      lanes.a_squares[lane] += a_squares;
      lanes.b_squares[lane] += b_squares;
      lanes.products[lane] += products;
      lanes.largest[lane] = largest;
      lanes.differing[lane] += differing;
    }
  }
  return join_lanes(&lanes, part) && smaller(part->a.sum, part->b.sum) >= SMALLEST_QUICK_SUM &&
         (part->distance.sum >= SMALLEST_QUICK_SUM || !part->differing);
}

// In double. `count` is a multiple of LANES.
VECTORISED static bool compare_floats(const float *a, const float *b, size_t count,
                                      Difference *part) {
  Lanes lanes = {0};
  for (const float *end = a + count; a < end; a += LANES, b += LANES) {
    EACH_LANE {
      double x = a[lane], y = b[lane];
      lanes.differing[lane] += a[lane] != b[lane];
      lanes.largest[lane] = higher(lanes.largest[lane], fabsf(a[lane] - b[lane]));
      lanes.distances[lane] += (x - y) * (x - y);
      lanes.a_squares[lane] += x * x;
      lanes.b_squares[lane] += y * y;
      lanes.products[lane] += x * y;
    }
  }
  return join_lanes(&lanes, part);
}

static bool is_finite(Exact value) { return isfinite(value.real) && isfinite(value.imaginary); }
static bool same_number(double a, double b) { return a == b || (isnan(a) && isnan(b)); }
static double size_of(Exact value) { return larger(fabs(value.real), fabs(value.imaginary)); }

// Of two vectors, in the given units.
static ScaledSum dot(const Exact *a, int a_exponent, const Exact *b, int b_exponent, size_t count) {
  double a_scale = ldexp(1, -a_exponent), b_scale = ldexp(1, -b_exponent), sum = 0;
  for (size_t i = 0; i < count; i++)
    sum += a[i].real * a_scale * (b[i].real * b_scale) +
           a[i].imaginary * a_scale * (b[i].imaginary * b_scale);
  return (ScaledSum){sum, a_exponent + b_exponent};
}

static void compare_exact(Exact *a, Exact *b, size_t count, Difference *part) {
  Exact gaps[EXACT_BATCH];
  double largest_a = 0, largest_b = 0, largest_gap = 0;
  *part = (Difference){0};
  for (size_t i = 0; i < count; i++) {
    bool differs = !same_number(a[i].real, b[i].real) || a[i].rest != b[i].rest ||
                   !same_number(a[i].imaginary, b[i].imaginary);
    Exact gap = {.real = (a[i].real - b[i].real) + (a[i].rest - b[i].rest),
                 .imaginary = a[i].imaginary - b[i].imaginary};
    part->differing += differs;
    if (differs)
      part->max_abs = larger(part->max_abs, !is_finite(gap)      ? INFINITY
                                            : gap.imaginary == 0 ? fabs(gap.real)
                                                                 : hypot(gap.real, gap.imaginary));
    gaps[i] = is_finite(gap) ? gap : (Exact){0};
    if (!is_finite(a[i])) a[i] = (Exact){0};
    if (!is_finite(b[i])) b[i] = (Exact){0};
    largest_a = larger(largest_a, size_of(a[i]));
    largest_b = larger(largest_b, size_of(b[i]));
    largest_gap = larger(largest_gap, size_of(gaps[i]));
  }
  int a_exponent = exponent_for(largest_a), b_exponent = exponent_for(largest_b),
      gap_exponent = exponent_for(largest_gap);
  part->distance = dot(gaps, gap_exponent, gaps, gap_exponent, count);
  part->a = dot(a, a_exponent, a, a_exponent, count);
  part->b = dot(b, b_exponent, b, b_exponent, count);
  part->product = dot(a, a_exponent, b, b_exponent, count);
}

static const void *side_at(const Chunk *chunk, int side, size_t at) {
  return element_at(chunk->job->tensors[side]->dtype, chunk->elements[side], at);
}

static void add_exact(Difference *result, const Chunk *chunk, size_t at, size_t end) {
  Exact values[2][EXACT_BATCH];
  for (size_t step; (step = min_u64(end - at, EXACT_BATCH)); at += step) {
    Difference part;
    for (int side = 0; side < 2; side++)
      decode_exact(chunk->job->tensors[side]->dtype, side_at(chunk, side, at), step, values[side]);
    compare_exact(values[0], values[1], step, &part);
    merge(result, &part);
  }
}

static bool compare_as_floats(const Chunk *chunk, size_t at, size_t count, Difference *part) {
  const Dtype *a_dtype = chunk->job->tensors[0]->dtype, *b_dtype = chunk->job->tensors[1]->dtype;
  if (count < LANES || !dtype_fits_float(a_dtype) || !dtype_fits_float(b_dtype)) return false;
  float space[2][FLOAT_BATCH];
  const float *a = decode_floats(a_dtype, side_at(chunk, 0, at), count, space[0]),
              *b = decode_floats(b_dtype, side_at(chunk, 1, at), count, space[1]);
  return (count == FLOAT_BATCH && compare_floats_quickly(a, b, count, part)) ||
         compare_floats(a, b, count, part);
}

static void add_numbers(Difference *result, const Chunk *chunk) {
  for (size_t at = 0, step; (step = batch_size(chunk->count - at, FLOAT_BATCH)); at += step) {
    Difference part;
    if (compare_as_floats(chunk, at, step, &part))
      merge(result, &part);
    else
      add_exact(result, chunk, at, at + step);
  }
}

static bool add_strings(Difference *result, const Chunk *chunk, Error *error) {
  uint64_t differing;
  if (!strings_count_differing(chunk->elements[0], chunk->elements[1], chunk->count, &differing,
                               error))
    return false;
  result->differing += differing;
  result->bits_differ |= differing > 0;
  return true;
}

static bool add(void *result, const Chunk *chunk, Error *error) {
  Difference *difference = result;
  const Dtype *dtype = chunk->job->tensors[0]->dtype;
  if (dtype->kind == KIND_STRING) return add_strings(difference, chunk, error);
  if (!difference->bits_differ)
    difference->bits_differ =
        dtype != chunk->job->tensors[1]->dtype ||
        memcmp(chunk->elements[0], chunk->elements[1], dtype_bytes(dtype, chunk->count)) != 0;
  if (dtype_is_decoded(dtype)) add_numbers(difference, chunk);
  return true;
}

const Reducer difference_reducer = {sizeof(Difference), add, merge, .ignores_order = true};

// A sum of squares has an even exponent.
double difference_l2(const Difference *difference) {
  return isinf(difference->max_abs)
             ? INFINITY
             : ldexp(sqrt(difference->distance.sum), difference->distance.exponent / 2);
}

double difference_relative(const Difference *difference) {
  if (difference->max_abs == 0 || isinf(difference->max_abs)) return difference->max_abs;
  if (difference->a.sum == 0) return INFINITY;
  return ldexp(sqrt(difference->distance.sum / difference->a.sum),
               (difference->distance.exponent - difference->a.exponent) / 2);
}

double difference_cosine(const Difference *difference) {
  if (isinf(difference->max_abs) || difference->a.sum == 0 || difference->b.sum == 0) return NAN;
  int exponent =
      difference->product.exponent - (difference->a.exponent + difference->b.exponent) / 2;
  return larger(
      -1, smaller(1, ldexp(difference->product.sum / sqrt(difference->a.sum * difference->b.sum),
                           exponent)));
}
