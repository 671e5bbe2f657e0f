#include "kernel/moments.h"

#include "kernel/minifloat.h"

#define IN_TURN(step, k, lane) (step)[(k)*LANES + (lane)]

// A lane takes two neighbours, which are as wide as a float32, so that whole vectors are loaded.
ALWAYS_INLINE float bfloat16_in_pairs(const uint16_t *step, size_t k, size_t lane) {
  uint32_t pair;
  memcpy(&pair, step + 2 * (k / 2 * LANES + lane), sizeof pair);
  return float_of_bits(k % 2 ? pair & 0xffff0000U : pair << 16);
}

#define Stored float
#define TO_REAL(value) (value)
#define LANE_VALUE IN_TURN
#define Real float
#define Sum float
#define NAMED(name) rough_##name##_of_floats
#include "kernel/moments_template.h"

#define Stored float
#define TO_REAL(value) (value)
#define LANE_VALUE IN_TURN
#define Real float
#define Sum double
#define NAMED(name) name##_of_floats
#include "kernel/moments_template.h"

#define Stored double
#define TO_REAL(value) (value)
#define LANE_VALUE IN_TURN
#define Real double
#define Sum double
#define NAMED(name) name##_of_doubles
#include "kernel/moments_template.h"

#define Stored uint16_t
#define TO_REAL(code) minifloat_decode(MINIFLOAT_BRAIN, code)
#define LANE_VALUE bfloat16_in_pairs
#define Real float
#define Sum float
#define NAMED(name) rough_##name##_of_bfloat16s
#include "kernel/moments_template.h"

#define Stored int32_t
#define TO_REAL(value) ((double)(value))
#define LANE_VALUE IN_TURN
#define Real double
#define Sum double
#define NAMED(name) name##_of_int32s
#include "kernel/moments_template.h"
