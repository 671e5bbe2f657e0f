#include "kernel/compare.h"

#include <assert.h>

#include "kernel/vector.h"

// Of two batches. A NaN counts as greater than infinity.
typedef struct {
  double largest_a, largest_b;
  double smallest; // but for zero, unless all are zero
} Magnitudes;

typedef struct {
  double gap_squares[LANES], a_squares[LANES], b_squares[LANES], products[LANES];
} Lanes;

// Between these, no square of a value or a gap overflows in float32, or is subnormal and so slow.
static bool suits_float_sums(Magnitudes magnitudes) {
  return (magnitudes.smallest == 0 || magnitudes.smallest >= 0x1p-39) &&
         magnitudes.largest_a <= 0x1p50 && magnitudes.largest_b <= 0x1p50;
}

#define Real float
#define Sum float
#define NAMED(name) name##_floats_roughly
#include "kernel/compare_sums_template.h"

#define Real float
#define Sum double
#define NAMED(name) name##_floats
#include "kernel/compare_sums_template.h"

#define Real double
#define Sum double
#define NAMED(name) name##_doubles
#include "kernel/compare_sums_template.h"

#define Real float
#define Bits uint32_t
#define MOST COMPARED_FLOATS
#define QUICKEST_SUM(magnitudes) (suits_float_sums(magnitudes) ? sum_floats_roughly : sum_floats)
#define NAMED(name) name##_floats
#include "kernel/compare_template.h"

#define Real double
#define Bits uint64_t
#define MOST COMPARED_DOUBLES
#define QUICKEST_SUM(magnitudes) sum_doubles
#define NAMED(name) name##_doubles
#include "kernel/compare_template.h"
