#include "kernel/encode.h"

#include <math.h>

#include "base/buffer.h"
#include "kernel/vector.h"

// E8M0 is a scale, with no sign and no zero.
bool dtype_is_encoded(const Dtype *dtype) {
  return dtype_is_number(dtype) && dtype != DTYPE(FLOAT8_E8M0FNU);
}

static bool does_not_fit(const Dtype *dtype, Exact value, const char *how, Error *error) {
  Buffer text = {0};
  if (value.rest != 0 && value.real > 0)
    buffer_printf(&text, "%" PRIu64, (uint64_t)exact_integer(value));
  else if (fabs(value.real) <= 0x1p63 && value.real == rint(value.real) &&
           exact_integer(value) <= INT64_MAX)
    buffer_add_decimal(&text, (int64_t)exact_integer(value));
  else if (isfinite(value.real))
    buffer_add_double(&text, value.real);
  else
    buffer_printf(&text, "\"%s\"",
                  isnan(value.real) ? "NaN"
                  : value.real > 0  ? "Infinity"
                                    : "-Infinity");
  if (buffer_ok(&text, error))
    misuse(error, "%s can't hold the value %s%s", dtype->name, shown(buffer_text(&text)).text, how);
  buffer_free(&text);
  return false;
}

static bool encode_integer(const Dtype *dtype, Exact value, uint64_t *code) {
  if (!(fabs(value.real) <= 0x1p64)) return false;
  if (dtype->kind != KIND_BOOL) value.real = rint(value.real);
  __int128 integer = exact_integer(value),
           end = (__int128)1 << (dtype->bits - (dtype->kind == KIND_SIGNED));
  *code = (uint64_t)integer;
  return integer < end && integer >= (dtype->kind == KIND_SIGNED ? -end : 0) &&
         value.real == rint(value.real);
}

// Any float narrower than a double. Counting in units of the last place makes rounding carry
// into the exponent by itself.
static bool encode_narrow(const Dtype *dtype, double value, uint64_t *code, bool *is_exact) {
  uint64_t sign = (uint64_t)1 << (dtype->bits - 1), one = (uint64_t)1 << dtype->mantissa_bits,
           bits = load_le(&value, sizeof value);
  uint64_t end = dtype->specials == SPECIALS_IEEE      ? sign - one
                 : dtype->specials == SPECIALS_TOP_NAN ? sign - 1
                                                       : sign;
  *code = bits >> 63 ? sign : 0;
  if (!isfinite(value)) {
    *code |= end | (dtype->specials == SPECIALS_IEEE && isnan(value) ? one / 2 : 0);
    return isnan(value) ? dtype->specials != SPECIALS_NONE : dtype->specials == SPECIALS_IEEE;
  }
  int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
  if (exponent > 128) return false;
  if (exponent < 1 - dtype->bias) exponent = 1 - dtype->bias;
  uint64_t scale_bits = (uint64_t)(1023 + (int)dtype->mantissa_bits - exponent) << 52;
  double scale;
  memcpy(&scale, &scale_bits, sizeof scale);
  double units = fabs(value) * scale, rounded = units + 0x1p52 - 0x1p52;
  uint64_t magnitude = (uint64_t)(exponent + dtype->bias - 1) * one + (uint64_t)(int64_t)rounded;
  *is_exact = rounded == units;
  *code = magnitude || dtype->specials != SPECIALS_NEGATIVE_NAN ? *code | magnitude : 0;
  return magnitude < end;
}

static bool encode_scalar(const Dtype *dtype, Exact value, bool must_be_exact, char *out,
                          Error *error) {
  uint64_t code = load_le(&value.real, sizeof code);
  bool is_exact = true, is_float = dtype->kind == KIND_FLOAT;
  if (!is_float ? !encode_integer(dtype, value, &code)
                : dtype->size < 8 && !encode_narrow(dtype, value.real, &code, &is_exact))
    return does_not_fit(dtype, value, "", error);
  if (must_be_exact && is_float && (!is_exact || value.rest != 0))
    return does_not_fit(dtype, value, " exactly", error);
  store_le(out, code, dtype->size);
  return true;
}

bool encode_exact(const Dtype *dtype, const Exact *values, size_t count, bool must_be_exact,
                  void *out, Error *error) {
  const Dtype *scalar = dtype->part ? dtype->part : dtype;
  char *to = out;
  for (size_t i = 0; i < count; i++, to += dtype->size)
    if (!encode_scalar(scalar, values[i], must_be_exact, to, error) ||
        (dtype->part && !encode_scalar(scalar, (Exact){.real = values[i].imaginary}, false,
                                       to + scalar->size, error)))
      return false;
  return true;
}

// False if a value is too large, or not finite: those take the general path.
VECTORISED static bool round_to_bfloat16(const float *restrict values, size_t count,
                                         uint16_t *restrict out) {
  uint32_t is_large = 0;
  for (size_t i = 0; i < count; i++) {
    uint32_t bits = bits_of_float(values[i]);
    is_large |= (bits & 0x7fffffff) >= 0x7f7f8000;
    out[i] = (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  }
  return !is_large;
}

static bool convert_quickly(const Dtype *from, const void *elements, size_t count, const Dtype *to,
                            void *out) {
  float space[EXACT_BATCH];
  if (!dtype_fits_float(from)) return false;
  if (to == DTYPE(FLOAT32))
    return memcpy(out, decode_floats(from, elements, count, space), count * sizeof(float));
  return to == DTYPE(BFLOAT16) && !dtype_is_integer(from) &&
         round_to_bfloat16(decode_floats(from, elements, count, space), count, out);
}

bool convert_elements(const Dtype *from, const void *elements, size_t count, const Dtype *to,
                      void *out, Error *error) {
  Exact values[EXACT_BATCH];
  for (size_t at = 0, step; (step = min_u64(count - at, EXACT_BATCH)); at += step) {
    const void *batch = element_at(from, elements, at);
    char *place = (char *)out + at * to->size;
    if (convert_quickly(from, batch, step, to, place)) continue;
    decode_exact(from, batch, step, values);
    if (!encode_exact(to, values, step, dtype_is_integer(from), place, error)) return false;
  }
  return true;
}
