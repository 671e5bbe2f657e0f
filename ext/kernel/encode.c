// A batch is encoded by the loops in the table of converters. Only where they decline is it gone
// through value by value, to encode the largest integers or to name the value that doesn't fit.
#include "kernel/encode.h"

#include <assert.h>

#include "base/buffer.h"
#include "kernel/converters.h"
#include "kernel/range.h"
#include "kernel/vector.h"

enum { CAST_BATCH = DOUBLE_BATCH / 2 };

bool dtype_is_encoded(const Dtype *dtype) {
  const Converters *converters = converters_of(dtype->part ? dtype->part : dtype);
  return converters->from_f32 || converters->from_f64;
}

// Cuts doubles down to 13 bits, of which the last records whether anything was cut off. That is two
// more than any float narrower than float32 has, so rounding again gives what rounding once would.
VECTORISED static void round_to_odd(const double *restrict values, size_t count,
                                    float *restrict out) {
  const uint64_t dropped = ((uint64_t)1 << (DOUBLE_MANTISSA_BITS + 1 - 13)) - 1;
  for (size_t i = 0; i < count; i++) {
    uint64_t bits = bits_of_double(values[i]);
    uint64_t sticky = (bits & dropped) + dropped;
    out[i] = (float)double_of_bits((bits | sticky) & ~dropped);
  }
}

VECTORISED static bool has_infinity(const float *values, size_t count) {
  uint32_t infinities = 0;
  for (size_t i = 0; i < count; i++) infinities += fabsf(values[i]) == INFINITY;
  return infinities > 0;
}

static bool overflows_float(const double *values, size_t count) {
  Range range = range_of_doubles(values, count);
  return range.low <= -0x1p128 || range.high >= 0x1p128;
}

// False if a value may not fit.
static bool try_doubles(const Dtype *dtype, const double *values, size_t count, void *out) {
  assert(count <= DOUBLE_BATCH);
  const Converters *converters = converters_of(dtype);
  if (converters->from_f64) return converters->from_f64(dtype, values, count, out);
  BATCH_ALIGNED float floats[DOUBLE_BATCH];
  round_to_odd(values, count, floats);
  if (has_infinity(floats, count) && overflows_float(values, count)) return false;
  return converters->from_f32(dtype, floats, count, out);
}

static void describe_value(Exact value, Buffer *text) {
  bool is_whole = fabs(value.real) <= 0x1p63 && value.real == rint(value.real);
  if (isnan(value.real))
    buffer_printf(text, "\"NaN\"");
  else if (isinf(value.real))
    buffer_printf(text, "\"%sInfinity\"", value.real < 0 ? "-" : "");
  else if (value.rest != 0 && value.real > 0)
    buffer_printf(text, "%" PRIu64, (uint64_t)exact_integer(value));
  else if (is_whole && exact_integer(value) <= INT64_MAX)
    buffer_add_decimal(text, (int64_t)exact_integer(value));
  else
    buffer_add_double(text, value.real);
}

static bool does_not_fit(const Dtype *dtype, Exact value, const char *how, Error *error) {
  Buffer text = {0};
  describe_value(value, &text);
  if (buffer_ok(&text, error))
    misuse(error, "%s can't hold the value %s%s", dtype->name, shown(buffer_text(&text)).text, how);
  buffer_free(&text);
  return false;
}

static bool try_integer(const Dtype *dtype, Exact value, void *out) {
  if (isnan(value.real) || fabs(value.real) > 0x1p64) return false;
  double rounded = rint(value.real);
  if (dtype->kind == KIND_BOOL && rounded != value.real) return false;
  value.real = rounded;
  bool is_signed = dtype->kind == KIND_SIGNED;
  __int128 integer = exact_integer(value);
  __int128 end = (__int128)1 << (dtype->bits - is_signed);
  __int128 first = is_signed ? -end : 0;
  store_le(out, (uint64_t)integer, dtype->size);
  return integer >= first && integer < end;
}

static bool encode_one(const Dtype *dtype, Exact value, bool must_be_exact, void *out,
                       Error *error) {
  if (dtype_is_integer(dtype))
    return try_integer(dtype, value, out) || does_not_fit(dtype, value, "", error);
  if (!try_doubles(dtype, &value.real, 1, out)) return does_not_fit(dtype, value, "", error);
  if (!must_be_exact) return true;
  Exact encoded;
  decode_exact(dtype, out, 1, &encoded);
  if (encoded.real == value.real && value.rest == 0) return true;
  return does_not_fit(dtype, value, " exactly", error);
}

static bool convert_one_by_one(const Dtype *from, const void *elements, size_t count,
                               const Dtype *to, char *out, Error *error) {
  Exact values[EXACT_BATCH];
  for (size_t at = 0; at < count; at += EXACT_BATCH) {
    size_t step = min_u64(count - at, EXACT_BATCH);
    decode_exact(from, element_at(from, elements, at), step, values);
    for (size_t i = 0; i < step; i++, out += to->size)
      if (!encode_one(to, values[i], dtype_is_integer(from), out, error)) return false;
  }
  return true;
}

bool encode_doubles(const Dtype *dtype, const double *values, size_t count, void *out,
                    Error *error) {
  return try_doubles(dtype, values, count, out) ||
         convert_one_by_one(DTYPE(FLOAT64), values, count, dtype, out, error);
}

// Whether a cast could round an integer, which it must not.
static bool may_round_integers(const Dtype *from, const Dtype *to) {
  return dtype_is_integer(from) && to->kind == KIND_FLOAT && from->bits > to->mantissa_bits + 1;
}

static bool try_through_floats(const Dtype *from, const void *elements, size_t count,
                               const Dtype *to, void *out) {
  if (to == DTYPE(FLOAT32)) {
    converters_of(from)->to_f32(from, elements, count, out);
    return true;
  }
  BATCH_ALIGNED float space[CAST_BATCH];
  const float *values = decode_floats(from, elements, count, space);
  if (!converters_of(to)->from_f32(to, values, count, out)) return false;
  if (!may_round_integers(from, to)) return true;
  BATCH_ALIGNED float encoded[CAST_BATCH];
  return memcmp(values, decode_floats(to, out, count, encoded), count * sizeof *values) == 0;
}

static bool try_through_doubles(const Dtype *from, const void *elements, size_t count,
                                const Dtype *to, void *out) {
  if (to == DTYPE(FLOAT64)) return !decode_doubles(from, elements, count, out).is_rounded;
  BATCH_ALIGNED double space[CAST_BATCH];
  Doubles doubles = decode_doubles(from, elements, count, space);
  if (doubles.is_rounded || !try_doubles(to, doubles.values, count, out)) return false;
  if (!may_round_integers(from, to)) return true;
  BATCH_ALIGNED double encoded[CAST_BATCH];
  const double *again = decode_doubles(to, out, count, encoded).values;
  return memcmp(doubles.values, again, count * sizeof *again) == 0;
}

static bool convert_reals(const Dtype *from, const void *elements, size_t count, const Dtype *to,
                          void *out, Error *error) {
  bool floats_suffice = dtype_fits_float(from) && converters_of(to)->from_f32;
  bool is_done = floats_suffice ? try_through_floats(from, elements, count, to, out)
                                : try_through_doubles(from, elements, count, to, out);
  return is_done || convert_one_by_one(from, elements, count, to, out, error);
}

// The parts of complex numbers always go through doubles, which drop a narrow NaN's payload.
static bool convert_parts(const Dtype *from, const void *elements, size_t count, const Dtype *to,
                          void *out, Error *error) {
  BATCH_ALIGNED double space[CAST_BATCH];
  if (dtype_is_integer(from)) return convert_reals(from, elements, count, to, out, error);
  return encode_doubles(to, decode_doubles(from, elements, count, space).values, count, out, error);
}

static bool convert_to_complex(const Dtype *from, const void *elements, size_t count,
                               const Dtype *to, char *out, Error *error) {
  const Dtype *part = to->part;
  if (from->part) return convert_parts(from->part, elements, 2 * count, part, out, error);
  BATCH_ALIGNED char reals[CAST_BATCH * sizeof(double)];
  if (!convert_parts(from, elements, count, part, reals, error)) return false;
  memset(out, 0, count * to->size);
  size_t size = part->size;
  for (size_t i = 0; i < count; i++) {
    // Of the eight bytes that are loaded, only the first `size` are kept.
    store_le(out + 2 * i * size, load_le(reals + i * size, sizeof(uint64_t)), size);
  }
  return true;
}

bool convert_elements(const Dtype *from, const void *elements, size_t count, const Dtype *to,
                      void *out, Error *error) {
  assert(dtype_is_decoded(from) && dtype_is_encoded(to) && from != to);
  assert(to->part || !from->part);
  size_t most = from->part ? CAST_BATCH / 2 : CAST_BATCH;
  for (size_t at = 0; at < count; at += most) {
    size_t step = min_u64(count - at, most);
    const void *batch = element_at(from, elements, at);
    char *place = (char *)out + at * to->size;
    bool ok = to->part ? convert_to_complex(from, batch, step, to, place, error)
                       : convert_reals(from, batch, step, to, place, error);
    if (!ok) return false;
  }
  return true;
}
