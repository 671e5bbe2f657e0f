#include "kernel/range.h"

#include <assert.h>

#include "kernel/minifloat.h"

#define Stored float
#define Bits uint32_t
#define Signed int32_t
#define MANTISSA_BITS FLOAT_MANTISSA_BITS
#define TO_BITS bits_of_float
#define TO_VALUE float_of_bits
#define NAMED(name) name##_of_floats
#include "kernel/range_template.h"

#define Stored double
#define Bits uint64_t
#define Signed int64_t
#define MANTISSA_BITS DOUBLE_MANTISSA_BITS
#define TO_BITS bits_of_double
#define TO_VALUE double_of_bits
#define NAMED(name) name##_of_doubles
#include "kernel/range_template.h"

#define Stored uint16_t
#define Bits uint16_t
#define Signed int16_t
#define MANTISSA_BITS MINIFLOAT_HALF.mantissa_bits
#define TO_BITS(code) (code)
#define TO_VALUE(code) minifloat_decode(MINIFLOAT_HALF, code)
#define NAMED(name) name##_of_float16s
#include "kernel/range_template.h"

#define Stored uint16_t
#define Bits uint16_t
#define Signed int16_t
#define MANTISSA_BITS MINIFLOAT_BRAIN.mantissa_bits
#define TO_BITS(code) (code)
#define TO_VALUE(code) minifloat_decode(MINIFLOAT_BRAIN, code)
#define NAMED(name) name##_of_bfloat16s
#include "kernel/range_template.h"

VECTORISED static Range scan_roughly(const float *values, size_t count) {
  float lows[STEP], highs[STEP];
  uint32_t zeros[STEP] = {0};
  for (size_t i = 0; i < STEP; i++) lows[i] = highs[i] = values[i];
  for (size_t at = 0; at < count; at += STEP) {
    UNROLL_4 for (size_t part = 0; part < STEP; part += LANES) {
      EACH_LANE {
        size_t i = part + lane;
        lows[i] = LOWER(lows[i], values[at + i]);
        highs[i] = HIGHER(highs[i], values[at + i]);
        zeros[i] += values[at + i] == 0;
      }
    }
  }
  UNROLL_8 for (size_t half = STEP / 2; half > 0; half /= 2) {
    _Pragma("GCC unroll 1") for (size_t i = 0; i < half; i++) {
      lows[i] = LOWER(lows[i], lows[half + i]);
      highs[i] = HIGHER(highs[i], highs[half + i]);
      zeros[i] += zeros[half + i];
    }
  }
  return (Range){.low = lows[0], .high = highs[0], .zeros = zeros[0]};
}

Range rough_range_of_floats(const float *values, size_t count) {
  assert(count > 0 && count % STEP == 0);
  return scan_roughly(values, count);
}

VECTORISED static Range scan_int32s(const int32_t *values, size_t count) {
  int32_t low = INT32_MAX;
  int32_t high = INT32_MIN;
  uint32_t zeros = 0;
  UNROLL_4 for (size_t i = 0; i < count; i++) {
    low = LOWER(low, values[i]);
    high = HIGHER(high, values[i]);
    zeros += values[i] == 0;
  }
  return (Range){.low = low, .high = high, .zeros = zeros};
}

Range range_of_int32s(const int32_t *values, size_t count) { return scan_int32s(values, count); }

VECTORISED static IntegerRange scan_integers(const uint64_t *values, size_t count, uint64_t sign) {
  uint64_t low = UINT64_MAX;
  uint64_t high = 0;
  uint64_t zeros = 0;
  for (size_t i = 0; i < count; i++) {
    uint64_t key = values[i] ^ sign;
    low = LOWER(low, key);
    high = HIGHER(high, key);
    zeros += values[i] == 0;
  }
  return (IntegerRange){low ^ sign, high ^ sign, zeros};
}

IntegerRange range_of_integers(const uint64_t *values, size_t count, uint64_t sign) {
  return scan_integers(values, count, sign);
}
