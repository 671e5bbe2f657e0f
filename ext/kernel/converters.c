#include "kernel/converters.h"

#include "kernel/blocks.h"
#include "kernel/f16c.h"
#include "kernel/minifloat.h"

// Defines `name`, which gives each element `code` the value of `expression`.
#define TO_FLOATS(name, Code, expression) \
  VECTORISED static void name(const Dtype *dtype, const void *restrict elements, size_t count, \
                              float *restrict out) { \
    __attribute__((unused)) Minifloat format = minifloat_of(dtype); \
    for (size_t i = 0; i < count; i++) { \
      Code code = ((const Code *)elements)[i]; \
      out[i] = (expression); \
    } \
  }

#define TO_DOUBLES(name, Code, is_lossless) \
  VECTORISED static bool name(const void *restrict elements, size_t count, double *restrict out) { \
    uint64_t largest = 0; \
    for (size_t i = 0; i < count; i++) { \
      double value = (double)((const Code *)elements)[i]; \
      largest = HIGHER(largest, bits_of_double(fabs(value))); \
      out[i] = value; \
    } \
    return (is_lossless) || largest < bits_of_double(0x1p53); \
  }

#define TO_MINIFLOATS(name, Code, of_format) \
  VECTORISED static bool name(const Dtype *dtype, const float *restrict values, size_t count, \
                              void *restrict out) { \
    (void)dtype; \
    Minifloat format = (of_format); \
    uint32_t worst = 0; \
    for (size_t i = 0; i < count; i++) \
      ((Code *)out)[i] = (Code)minifloat_encode(format, values[i], &worst); \
    return worst < minifloat_end(format); \
  }

// The integers that a dtype holds, as far as `limit` on either side of zero.
typedef struct {
  int64_t first, last;
} Span;

static Span span_of(const Dtype *dtype, int64_t limit) {
  bool is_signed = dtype->kind == KIND_SIGNED;
  uint64_t last = min_u64(UINT64_MAX >> (64 - dtype->bits + is_signed), (uint64_t)limit - 1);
  return (Span){is_signed ? -(int64_t)last - 1 : 0, (int64_t)last};
}

// Adding 1.5 * 2^mantissa_bits rounds a value to an integer, and leaves that in the low bits. Any
// value that is too large for this, or not finite, comes out beyond the span. Booleans are never
// rounded.
#define TO_INTEGERS(name, Real, Bits, mantissa_bits, Code) \
  VECTORISED static bool name(const Dtype *dtype, const Real *restrict values, size_t count, \
                              void *restrict out) { \
    int64_t limit = (int64_t)1 << ((mantissa_bits)-1); \
    Span span = span_of(dtype, limit); \
    Real shifter = (Real)(3 * limit); \
    Bits furthest = 0; \
    Bits was_rounded = 0; \
    for (size_t i = 0; i < count; i++) { \
      Real shifted = values[i] + shifter; \
      Bits integer = BITS_OF(shifted) - BITS_OF(shifter); \
      furthest = HIGHER(furthest, integer - (Bits)span.first); \
      if (sizeof(Code) == 1) was_rounded |= shifted - shifter != values[i]; \
      ((Code *)out)[i] = (Code)integer; \
    } \
    if (dtype->kind == KIND_BOOL && was_rounded) return false; \
    return furthest <= (Bits)(span.last - span.first); \
  }

// The 8-bit formats share their loops, but for the treatment of NaN and infinity.
ALWAYS_INLINE Minifloat byte_with(Minifloat format, Specials specials) {
  return (Minifloat){8, format.mantissa_bits, format.bias, specials};
}

// E8M0 is only an exponent: its lowest power is subnormal in float32, and its highest is NaN.
ALWAYS_INLINE float decode_power(uint32_t code) {
  uint32_t bits = HIGHER(code << FLOAT_MANTISSA_BITS, bits_of_float(0x1p-127F));
  return float_of_bits(code == UINT8_MAX ? FLOAT_NAN : bits);
}

#define MINIFLOAT_NIBBLE ((Minifloat){4, 1, 1, SPECIALS_NONE})

TO_FLOATS(plain_f16_to_f32, uint16_t, minifloat_decode(MINIFLOAT_HALF, code))
TO_FLOATS(bf16_to_f32, uint16_t, minifloat_decode(MINIFLOAT_BRAIN, code))
TO_FLOATS(f8_to_f32, uint8_t, minifloat_decode(byte_with(format, SPECIALS_IEEE), code))
TO_FLOATS(f8fn_to_f32, uint8_t, minifloat_decode(byte_with(format, SPECIALS_TOP_NAN), code))
TO_FLOATS(f8fnuz_to_f32, uint8_t, minifloat_decode(byte_with(format, SPECIALS_NEGATIVE_NAN), code))
TO_FLOATS(f4_to_f32, uint8_t, minifloat_decode(MINIFLOAT_NIBBLE, code))
TO_FLOATS(e8m0_to_f32, uint8_t, decode_power(code))
TO_FLOATS(i16_to_f32, int16_t, code)
TO_FLOATS(u16_to_f32, uint16_t, code)
TO_FLOATS(i8_to_f32, int8_t, code)
TO_FLOATS(u8_to_f32, uint8_t, code)

TO_DOUBLES(f64_to_f64, double, true)
TO_DOUBLES(i64_to_f64, int64_t, false)
TO_DOUBLES(u64_to_f64, uint64_t, false)
TO_DOUBLES(i32_to_f64, int32_t, true)
TO_DOUBLES(u32_to_f64, uint32_t, true)

TO_MINIFLOATS(plain_f32_to_f16, uint16_t, MINIFLOAT_HALF)
TO_MINIFLOATS(f32_to_bf16, uint16_t, MINIFLOAT_BRAIN)
TO_MINIFLOATS(f32_to_f8, uint8_t, byte_with(minifloat_of(dtype), SPECIALS_IEEE))
TO_MINIFLOATS(f32_to_f8fn, uint8_t, byte_with(minifloat_of(dtype), SPECIALS_TOP_NAN))
TO_MINIFLOATS(f32_to_f8fnuz, uint8_t, byte_with(minifloat_of(dtype), SPECIALS_NEGATIVE_NAN))
TO_MINIFLOATS(f32_to_f4, uint8_t, MINIFLOAT_NIBBLE)

TO_INTEGERS(f32_to_i8, float, uint32_t, FLOAT_MANTISSA_BITS, uint8_t)
TO_INTEGERS(f32_to_i16, float, uint32_t, FLOAT_MANTISSA_BITS, uint16_t)
TO_INTEGERS(f64_to_i8, double, uint64_t, DOUBLE_MANTISSA_BITS, uint8_t)
TO_INTEGERS(f64_to_i16, double, uint64_t, DOUBLE_MANTISSA_BITS, uint16_t)
TO_INTEGERS(f64_to_i32, double, uint64_t, DOUBLE_MANTISSA_BITS, uint32_t)
TO_INTEGERS(f64_to_i64, double, uint64_t, DOUBLE_MANTISSA_BITS, uint64_t)

static void f16_to_f32(const Dtype *dtype, const void *elements, size_t count, float *out) {
  size_t done = f16c_decode(elements, count, out);
  plain_f16_to_f32(dtype, (const uint16_t *)elements + done, count - done, out + done);
}

static bool f32_to_f16(const Dtype *dtype, const float *values, size_t count, void *out) {
  size_t done = f16c_encode(values, count, out);
  return plain_f32_to_f16(dtype, values + done, count - done, (uint16_t *)out + done);
}

static void f32_to_f32(const Dtype *dtype, const void *elements, size_t count, float *out) {
  memcpy(out, elements, count * dtype->size);
}

static bool copy_floats(const Dtype *dtype, const float *values, size_t count, void *out) {
  memcpy(out, values, count * dtype->size);
  return true;
}

static bool copy_doubles(const Dtype *dtype, const double *values, size_t count, void *out) {
  memcpy(out, values, count * dtype->size);
  return true;
}

// A NaN keeps its sign alone.
VECTORISED static bool f64_to_f32(const Dtype *dtype, const double *restrict values, size_t count,
                                  void *restrict out) {
  (void)dtype;
  uint64_t largest_finite = 0;
  for (size_t i = 0; i < count; i++) {
    uint64_t magnitude = bits_of_double(fabs(values[i]));
    uint64_t if_finite = magnitude & -(uint64_t)(magnitude < bits_of_double(INFINITY));
    largest_finite = HIGHER(largest_finite, if_finite);
    uint32_t bits = bits_of_float((float)values[i]);
    bool is_nan = (bits & ~FLOAT_SIGN) > FLOAT_INFINITY;
    ((float *)out)[i] = float_of_bits(is_nan ? bits & (FLOAT_SIGN | FLOAT_NAN) : bits);
  }
  return isfinite((float)double_of_bits(largest_finite));
}

static const Converters table[N_DTYPES] = {
    [FLOAT64] = {NULL, f64_to_f64, NULL, copy_doubles},
    [FLOAT32] = {f32_to_f32, NULL, copy_floats, f64_to_f32},
    [FLOAT16] = {f16_to_f32, NULL, f32_to_f16, NULL},
    [BFLOAT16] = {bf16_to_f32, NULL, f32_to_bf16, NULL},
    [FLOAT8_E5M2] = {f8_to_f32, NULL, f32_to_f8, NULL},
    [FLOAT8_E4M3FN] = {f8fn_to_f32, NULL, f32_to_f8fn, NULL},
    [FLOAT8_E4M3FNUZ] = {f8fnuz_to_f32, NULL, f32_to_f8fnuz, NULL},
    [FLOAT8_E4M3B11FNUZ] = {f8fnuz_to_f32, NULL, f32_to_f8fnuz, NULL},
    [FLOAT8_E5M2FNUZ] = {f8fnuz_to_f32, NULL, f32_to_f8fnuz, NULL},
    [FLOAT8_E8M0FNU] = {e8m0_to_f32, NULL, NULL, NULL}, // a scale, with no sign and no zero
    [FLOAT4_E2M1FN] = {f4_to_f32, NULL, f32_to_f4, NULL},
    [INT64] = {NULL, i64_to_f64, NULL, f64_to_i64},
    [INT32] = {NULL, i32_to_f64, NULL, f64_to_i32},
    [INT16] = {i16_to_f32, NULL, f32_to_i16, f64_to_i16},
    [INT8] = {i8_to_f32, NULL, f32_to_i8, f64_to_i8},
    [INT4] = {i8_to_f32, NULL, f32_to_i8, f64_to_i8},
    [INT2] = {i8_to_f32, NULL, f32_to_i8, f64_to_i8},
    [UINT64] = {NULL, u64_to_f64, NULL, f64_to_i64},
    [UINT32] = {NULL, u32_to_f64, NULL, f64_to_i32},
    [UINT16] = {u16_to_f32, NULL, f32_to_i16, f64_to_i16},
    [UINT8] = {u8_to_f32, NULL, f32_to_i8, f64_to_i8},
    [UINT4] = {u8_to_f32, NULL, f32_to_i8, f64_to_i8},
    [UINT2] = {u8_to_f32, NULL, f32_to_i8, f64_to_i8},
    [QINT32] = {NULL, i32_to_f64, NULL, f64_to_i32},
    [QINT16] = {i16_to_f32, NULL, f32_to_i16, f64_to_i16},
    [QINT8] = {i8_to_f32, NULL, f32_to_i8, f64_to_i8},
    [QUINT16] = {u16_to_f32, NULL, f32_to_i16, f64_to_i16},
    [QUINT8] = {u8_to_f32, NULL, f32_to_i8, f64_to_i8},
    [QUINT4X2] = {.to_f32 = u8_to_f32},
    [QUINT2X4] = {.to_f32 = u8_to_f32},
    [QINT64] = {NULL, i64_to_f64, NULL, NULL},
    [QINT4] = {.to_f32 = i8_to_f32},
    [QINT2] = {.to_f32 = i8_to_f32},
    [QUINT4] = {.to_f32 = u8_to_f32},
    [BOOL] = {u8_to_f32, NULL, f32_to_i8, f64_to_i8},
    [Q4_0] = {.to_f32 = q4_0_to_f32},
    [Q4_1] = {.to_f32 = q4_1_to_f32},
    [Q5_0] = {.to_f32 = q5_0_to_f32},
    [Q5_1] = {.to_f32 = q5_1_to_f32},
    [Q8_0] = {.to_f32 = q8_0_to_f32},
    [Q2_K] = {.to_f32 = q2_k_to_f32},
    [Q3_K] = {.to_f32 = q3_k_to_f32},
    [Q4_K] = {.to_f32 = q4_k_to_f32},
    [Q5_K] = {.to_f32 = q5_k_to_f32},
    [Q6_K] = {.to_f32 = q6_k_to_f32},
    [Q8_1] = {.to_f32 = q8_1_to_f32},
    [Q8_K] = {.to_f32 = q8_k_to_f32},
    [Q1_0] = {.to_f32 = q1_0_to_f32},
    [Q2_0] = {.to_f32 = q2_0_to_f32},
    [TQ1_0] = {.to_f32 = tq1_0_to_f32},
    [TQ2_0] = {.to_f32 = tq2_0_to_f32},
    [IQ1_S] = {.to_f32 = iq1_s_to_f32},
    [IQ1_M] = {.to_f32 = iq1_m_to_f32},
    [IQ2_XXS] = {.to_f32 = iq2_xxs_to_f32},
    [IQ2_XS] = {.to_f32 = iq2_xs_to_f32},
    [IQ2_S] = {.to_f32 = iq2_s_to_f32},
    [IQ3_XXS] = {.to_f32 = iq3_xxs_to_f32},
    [IQ3_S] = {.to_f32 = iq3_s_to_f32},
    [IQ4_NL] = {.to_f32 = iq4_nl_to_f32},
    [IQ4_XS] = {.to_f32 = iq4_xs_to_f32},
    [MXFP4] = {.to_f32 = mxfp4_to_f32},
    [NVFP4] = {.to_f32 = nvfp4_to_f32},
};

const Converters *converters_of(const Dtype *dtype) {
  static const Converters none = {0};
  // An unknown dtype is opaque, and is not among `dtypes`.
  return dtype->kind == KIND_OPAQUE ? &none : &table[dtype - dtypes];
}
