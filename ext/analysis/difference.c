// A batch is compared as floats if both dtypes fit them, and else as doubles. What doubles get
// wrong is compared value by value: extreme magnitudes, and the rare mixtures of types.
#include "analysis/difference.h"

#include "kernel/compare.h"
#include "kernel/decode.h"
#include "kernel/scaled.h"
#include "kernel/vector.h"
#include "read/content.h"

// A stretch of one tensor.
typedef struct {
  const Dtype *dtype;
  const void *elements;
} Side;

static Side side_from(Side side, size_t at) {
  return (Side){side.dtype, element_at(side.dtype, side.elements, at)};
}

static void add_scaled(ScaledSum *to, ScaledSum more) {
  if (more.sum == 0) return;
  if (to->sum == 0) {
    *to = more;
  } else if (more.exponent == to->exponent) {
    to->sum += more.sum;
  } else {
    int exponent = HIGHER(to->exponent, more.exponent);
    to->sum = ldexp(to->sum, to->exponent - exponent) + ldexp(more.sum, more.exponent - exponent);
    to->exponent = exponent;
  }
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

static void add_comparison(Difference *result, Comparison comparison) {
  merge(result, &(Difference){.differing = comparison.differing,
                              .max_abs = comparison.largest_gap,
                              .distance.sum = comparison.gap_squares,
                              .a.sum = comparison.a_squares,
                              .b.sum = comparison.b_squares,
                              .product.sum = comparison.products});
}

static bool is_finite(Exact value) { return isfinite(value.real) && isfinite(value.imaginary); }
static bool same_number(double a, double b) { return a == b || (isnan(a) && isnan(b)); }

static bool same_value(Exact a, Exact b) {
  return same_number(a.real, b.real) && a.rest == b.rest && same_number(a.imaginary, b.imaginary);
}

static double size_of_gap(Exact gap) {
  if (!is_finite(gap)) return INFINITY;
  return gap.imaginary == 0 ? fabs(gap.real) : hypot(gap.real, gap.imaginary);
}

// Scales a vector so that its largest part is about one, and zeroes what is not finite. Returns the
// exponent of its new unit.
static int normalise(Exact *values, size_t count) {
  double largest = 0;
  for (size_t i = 0; i < count; i++) {
    if (!is_finite(values[i])) values[i] = (Exact){0};
    largest = larger(largest, larger(fabs(values[i].real), fabs(values[i].imaginary)));
  }
  int exponent = exponent_for(largest);
  double scale = ldexp(1, -exponent);
  for (size_t i = 0; i < count; i++) {
    values[i].real *= scale;
    values[i].imaginary *= scale;
  }
  return exponent;
}

static double dot(const Exact *a, const Exact *b, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += a[i].real * b[i].real + a[i].imaginary * b[i].imaginary;
  return sum;
}

static Difference compare_exact(Side a, Side b, size_t count) {
  Exact xs[EXACT_BATCH];
  Exact ys[EXACT_BATCH];
  Exact gaps[EXACT_BATCH];
  decode_exact(a.dtype, a.elements, count, xs);
  decode_exact(b.dtype, b.elements, count, ys);
  Difference part = {0};
  for (size_t i = 0; i < count; i++) {
    gaps[i] = (Exact){.real = (xs[i].real - ys[i].real) + (xs[i].rest - ys[i].rest),
                      .imaginary = xs[i].imaginary - ys[i].imaginary};
    if (same_value(xs[i], ys[i])) continue;
    part.differing++;
    part.max_abs = larger(part.max_abs, size_of_gap(gaps[i]));
  }
  int gap_exponent = normalise(gaps, count);
  int a_exponent = normalise(xs, count);
  int b_exponent = normalise(ys, count);
  part.distance = (ScaledSum){dot(gaps, gaps, count), 2 * gap_exponent};
  part.a = (ScaledSum){dot(xs, xs, count), 2 * a_exponent};
  part.b = (ScaledSum){dot(ys, ys, count), 2 * b_exponent};
  part.product = (ScaledSum){dot(xs, ys, count), a_exponent + b_exponent};
  return part;
}

static void add_exact(Difference *result, Side a, Side b, size_t count) {
  for (size_t at = 0; at < count; at += EXACT_BATCH) {
    size_t step = min_u64(count - at, EXACT_BATCH);
    Difference part = compare_exact(side_from(a, at), side_from(b, at), step);
    merge(result, &part);
  }
}

static void add_floats(Difference *result, Side a, Side b, size_t count) {
  BATCH_ALIGNED float space[2][COMPARED_FLOATS];
  const float *xs = decode_floats(a.dtype, a.elements, count, space[0]);
  const float *ys = decode_floats(b.dtype, b.elements, count, space[1]);
  add_comparison(result, compare_floats(xs, ys, count));
}

// Beside an infinite gap, the sum of the gaps is of no account.
static bool has_sound_sums(Comparison comparison) {
  return is_moderate(comparison.largest_a) && is_moderate(comparison.largest_b) &&
         (is_moderate(comparison.largest_gap) || isinf(comparison.largest_gap));
}

// `sign` is the sign bit if they have one, and else zero.
VECTORISED static void subtract_integers(const uint64_t *restrict a, const uint64_t *restrict b,
                                         size_t count, uint64_t sign, double *restrict gaps) {
  for (size_t i = 0; i < count; i++) {
    uint64_t x = a[i] ^ sign;
    uint64_t y = b[i] ^ sign;
    gaps[i] = (double)(HIGHER(x, y) - LOWER(x, y));
  }
}

// Rounding 64-bit integers does no harm to their norms, but their gaps must be taken before it.
static void retake_integer_gaps(Side a, Side b, size_t count, Comparison *comparison) {
  static const double zeros[COMPARED_DOUBLES];
  BATCH_ALIGNED double gaps[COMPARED_DOUBLES];
  uint64_t sign = a.dtype->kind == KIND_SIGNED ? (uint64_t)1 << 63 : 0;
  subtract_integers(a.elements, b.elements, count, sign, gaps);
  Comparison exact = compare_doubles(gaps, zeros, count);
  comparison->differing = exact.differing;
  comparison->largest_gap = exact.largest_gap;
  comparison->gap_squares = exact.gap_squares;
}

static bool try_reals(Side a, Side b, size_t count, Comparison *comparison) {
  BATCH_ALIGNED double space[2][COMPARED_DOUBLES];
  Doubles xs = decode_doubles(a.dtype, a.elements, count, space[0]);
  Doubles ys = decode_doubles(b.dtype, b.elements, count, space[1]);
  bool is_rounded = xs.is_rounded || ys.is_rounded;
  if (is_rounded && a.dtype != b.dtype) return false;
  *comparison = compare_doubles(xs.values, ys.values, count);
  if (is_rounded) retake_integer_gaps(a, b, count, comparison);
  return has_sound_sums(*comparison);
}

// Complex numbers have the sums of their parts, but differ as wholes.
VECTORISED static void retake_complex_gaps(const double *a, const double *b, size_t count,
                                           Comparison *comparison) {
  uint64_t largest_square = 0;
  uint64_t differing = 0;
  for (size_t i = 0; i < count; i++) {
    double real = a[2 * i] - b[2 * i];
    double imaginary = a[2 * i + 1] - b[2 * i + 1];
    uint64_t square = bits_of_double(real * real + imaginary * imaginary);
    largest_square = HIGHER(largest_square, square);
    differing += (real != 0) | (imaginary != 0);
  }
  comparison->differing = differing;
  comparison->largest_gap = sqrt(double_of_bits(largest_square));
}

static bool try_complex(Side a, Side b, size_t count, Comparison *comparison) {
  if (!a.dtype->part || !b.dtype->part) return false;
  BATCH_ALIGNED double space[2][COMPARED_DOUBLES];
  const double *xs = decode_doubles(a.dtype->part, a.elements, 2 * count, space[0]).values;
  const double *ys = decode_doubles(b.dtype->part, b.elements, 2 * count, space[1]).values;
  *comparison = compare_doubles(xs, ys, 2 * count);
  if (comparison->is_masked || !has_sound_sums(*comparison)) return false;
  retake_complex_gaps(xs, ys, count, comparison);
  return true;
}

static void add_doubles(Difference *result, Side a, Side b, size_t count) {
  Comparison comparison;
  bool is_complex = a.dtype->part || b.dtype->part;
  bool is_sound =
      is_complex ? try_complex(a, b, count, &comparison) : try_reals(a, b, count, &comparison);
  if (is_sound)
    add_comparison(result, comparison);
  else
    add_exact(result, a, b, count);
}

static void add_numbers(Difference *result, Side a, Side b, size_t count) {
  bool are_floats = dtype_fits_float(a.dtype) && dtype_fits_float(b.dtype);
  size_t most = are_floats ? COMPARED_FLOATS : COMPARED_DOUBLES;
  if (a.dtype->part) most /= 2;
  for (size_t at = 0; at < count; at += most) {
    size_t step = min_u64(count - at, most);
    if (are_floats)
      add_floats(result, side_from(a, at), side_from(b, at), step);
    else
      add_doubles(result, side_from(a, at), side_from(b, at), step);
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

static bool have_same_bits(Side a, Side b, size_t count) {
  return a.dtype == b.dtype && memcmp(a.elements, b.elements, dtype_bytes(a.dtype, count)) == 0;
}

static bool add(void *result, const Chunk *chunk, Error *error) {
  Difference *difference = result;
  Side a = {chunk->job->tensors[0]->dtype, chunk->elements[0]};
  Side b = {chunk->job->tensors[1]->dtype, chunk->elements[1]};
  if (a.dtype->kind == KIND_STRING) return add_strings(difference, chunk, error);
  if (!difference->bits_differ) difference->bits_differ = !have_same_bits(a, b, chunk->count);
  if (dtype_is_decoded(a.dtype)) add_numbers(difference, a, b, chunk->count);
  return true;
}

const Reducer difference_reducer = {sizeof(Difference), add, merge, .ignores_order = true};

// A sum of squares has an even exponent.
static double root_of(ScaledSum squares) { return ldexp(sqrt(squares.sum), squares.exponent / 2); }

double difference_l2(const Difference *difference) {
  return isinf(difference->max_abs) ? INFINITY : root_of(difference->distance);
}

// The same sum of squares, near one, so that it can be multiplied or divided by another.
static ScaledSum near_one(ScaledSum squares) {
  int shift = ilogb(squares.sum) / 2 * 2;
  return (ScaledSum){ldexp(squares.sum, -shift), squares.exponent + shift};
}

double difference_relative(const Difference *difference) {
  if (difference->max_abs == 0 || isinf(difference->max_abs)) return difference->max_abs;
  if (difference->a.sum == 0) return INFINITY;
  ScaledSum distance = near_one(difference->distance);
  ScaledSum a = near_one(difference->a);
  return root_of((ScaledSum){distance.sum / a.sum, distance.exponent - a.exponent});
}

double difference_cosine(const Difference *difference) {
  if (isinf(difference->max_abs) || difference->a.sum == 0 || difference->b.sum == 0) return NAN;
  ScaledSum a = near_one(difference->a);
  ScaledSum b = near_one(difference->b);
  int exponent = difference->product.exponent - (a.exponent + b.exponent) / 2;
  double cosine = ldexp(difference->product.sum / sqrt(a.sum * b.sum), exponent);
  return larger(-1, smaller(1, cosine));
}
