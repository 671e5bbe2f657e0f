#include "compute/difference.h"

#include "base/stream.h"
#include "compute/decode.h"
#include "compute/scaled.h"
#include "compute/vector.h"

static void add_scaled(ScaledSum *to, ScaledSum more) {
  if (more.sum == 0) return;
  if (to->sum == 0 || more.exponent > to->exponent) *to = (ScaledSum){ldexp(to->sum, to->exponent - more.exponent), more.exponent};
  to->sum += more.exponent == to->exponent ? more.sum : ldexp(more.sum, more.exponent - to->exponent);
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

// `count` is a multiple of LANES. False if a value is not finite.
VECTORISED static bool compare_floats(const float *a, const float *b, size_t count, Difference *part) {
  double distances[LANES] = {0}, a_squares[LANES] = {0}, b_squares[LANES] = {0}, products[LANES] = {0}, largest[LANES] = {0};
  int32_t differing[LANES] = {0};
  for (const float *end = a + count; a < end; a += LANES, b += LANES) {
    EACH_LANE {
      double x = a[lane], y = b[lane], distance = (x - y) * (x - y);
      differing[lane] += a[lane] != b[lane];
      largest[lane] = larger(largest[lane], fabs(x - y));
      distances[lane] += distance;
      a_squares[lane] += x * x;
      b_squares[lane] += y * y;
      products[lane] += x * y;
    }
  }
  *part = (Difference){0};
  for (int lane = 0; lane < LANES; lane++) {
    part->differing += (uint64_t)differing[lane];
    part->max_abs = larger(part->max_abs, largest[lane]);
    part->distance.sum += distances[lane];
    part->a.sum += a_squares[lane];
    part->b.sum += b_squares[lane];
    part->product.sum += products[lane];
  }
  return isfinite(part->distance.sum);
}

static bool is_finite(Exact value) { return isfinite(value.real) && isfinite(value.imaginary); }
static bool same_number(double a, double b) { return a == b || (isnan(a) && isnan(b)); }
static double size_of(Exact value) { return larger(fabs(value.real), fabs(value.imaginary)); }

// Of two vectors, in the given units.
static ScaledSum dot(const Exact *a, int a_exponent, const Exact *b, int b_exponent, size_t count) {
  double a_scale = ldexp(1, -a_exponent), b_scale = ldexp(1, -b_exponent), sum = 0;
  for (size_t i = 0; i < count; i++) sum += a[i].real * a_scale * (b[i].real * b_scale) + a[i].imaginary * a_scale * (b[i].imaginary * b_scale);
  return (ScaledSum){sum, a_exponent + b_exponent};
}

static void compare_exact(Exact *a, Exact *b, size_t count, Difference *part) {
  Exact gaps[EXACT_BATCH];
  double largest_a = 0, largest_b = 0, largest_gap = 0;
  *part = (Difference){0};
  for (size_t i = 0; i < count; i++) {
    bool differs = !same_number(a[i].real, b[i].real) || a[i].rest != b[i].rest || !same_number(a[i].imaginary, b[i].imaginary);
    Exact gap = {.real = (a[i].real - b[i].real) + (a[i].rest - b[i].rest), .imaginary = a[i].imaginary - b[i].imaginary};
    part->differing += differs;
    if (differs) part->max_abs = larger(part->max_abs, !is_finite(gap) ? INFINITY : gap.imaginary == 0 ? fabs(gap.real) : hypot(gap.real, gap.imaginary));
    gaps[i] = is_finite(gap) ? gap : (Exact){0};
    if (!is_finite(a[i])) a[i] = (Exact){0};
    if (!is_finite(b[i])) b[i] = (Exact){0};
    largest_a = larger(largest_a, size_of(a[i]));
    largest_b = larger(largest_b, size_of(b[i]));
    largest_gap = larger(largest_gap, size_of(gaps[i]));
  }
  int a_exponent = exponent_for(largest_a), b_exponent = exponent_for(largest_b), gap_exponent = exponent_for(largest_gap);
  part->distance = dot(gaps, gap_exponent, gaps, gap_exponent, count);
  part->a = dot(a, a_exponent, a, a_exponent, count);
  part->b = dot(b, b_exponent, b, b_exponent, count);
  part->product = dot(a, a_exponent, b, b_exponent, count);
}

static const void *side_at(const Chunk *chunk, int side, size_t at) { return element_at(chunk->job->tensors[side]->dtype, chunk->elements[side], at); }

static void add_exact(Difference *result, const Chunk *chunk, size_t at, size_t end) {
  Exact values[2][EXACT_BATCH];
  for (size_t step; (step = min_u64(end - at, EXACT_BATCH)); at += step) {
    Difference part;
    for (int side = 0; side < 2; side++) decode_exact(chunk->job->tensors[side]->dtype, side_at(chunk, side, at), step, values[side]);
    compare_exact(values[0], values[1], step, &part);
    merge(result, &part);
  }
}

static void add_numbers(Difference *result, const Chunk *chunk) {
  const Dtype *a = chunk->job->tensors[0]->dtype, *b = chunk->job->tensors[1]->dtype;
  float space[2][FLOAT_BATCH];
  for (size_t at = 0, step; (step = batch_size(chunk->count - at, FLOAT_BATCH)); at += step) {
    Difference part;
    if (step >= LANES && dtype_fits_float(a) && dtype_fits_float(b) &&
        compare_floats(decode_floats(a, side_at(chunk, 0, at), step, space[0]), decode_floats(b, side_at(chunk, 1, at), step, space[1]), step, &part))
      merge(result, &part);
    else
      add_exact(result, chunk, at, at + step);
  }
}

static bool compare_strings(Stream streams[2], const StringRef strings[2], bool *differ, Error *error) {
  char bytes[2][1024];
  *differ = strings[0].size != strings[1].size;
  for (uint64_t at = 0, step; !*differ && (step = min_u64(strings[0].size - at, sizeof *bytes)); at += step) {
    for (int side = 0; side < 2; side++) {
      stream_seek(&streams[side], strings[side].extent, strings[side].offset + at, step);
      if (!stream_read(&streams[side], step, bytes[side], error)) return false;
    }
    *differ = memcmp(bytes[0], bytes[1], step) != 0;
  }
  return true;
}

static bool add_strings(Difference *result, const Chunk *chunk, Error *error) {
  const StringRef *a = chunk->elements[0], *b = chunk->elements[1];
  Stream streams[2];
  streams[0].extent = streams[1].extent = NULL;
  for (size_t i = 0; i < chunk->count; i++) {
    bool differ;
    if (!compare_strings(streams, (StringRef[]){a[i], b[i]}, &differ, error)) return false;
    result->differing += differ;
    result->bits_differ |= differ;
  }
  return true;
}

static bool add(void *result, const Chunk *chunk, Error *error) {
  Difference *difference = result;
  const Dtype *dtype = chunk->job->tensors[0]->dtype;
  if (dtype->kind == KIND_STRING) return add_strings(difference, chunk, error);
  if (!difference->bits_differ)
    difference->bits_differ = dtype != chunk->job->tensors[1]->dtype || memcmp(chunk->elements[0], chunk->elements[1], dtype_bytes(dtype, chunk->count)) != 0;
  if (dtype_is_decoded(dtype)) add_numbers(difference, chunk);
  return true;
}

const Reducer difference_reducer = {sizeof(Difference), add, merge};

// A sum of squares has an even exponent.
double difference_l2(const Difference *difference) {
  return isinf(difference->max_abs) ? INFINITY : ldexp(sqrt(difference->distance.sum), difference->distance.exponent / 2);
}

double difference_relative(const Difference *difference) {
  if (difference->max_abs == 0 || isinf(difference->max_abs)) return difference->max_abs;
  if (difference->a.sum == 0) return INFINITY;
  return ldexp(sqrt(difference->distance.sum / difference->a.sum), (difference->distance.exponent - difference->a.exponent) / 2);
}

double difference_cosine(const Difference *difference) {
  if (isinf(difference->max_abs) || difference->a.sum == 0 || difference->b.sum == 0) return NAN;
  int exponent = difference->product.exponent - (difference->a.exponent + difference->b.exponent) / 2;
  return larger(-1, smaller(1, ldexp(difference->product.sum / sqrt(difference->a.sum * difference->b.sum), exponent)));
}
