// Sums of squares of doubles can overflow and underflow. Those of extreme values are therefore kept
// in units of a power of two.
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>

// Whether values of up to this magnitude can be squared and summed as they are.
static inline bool is_moderate(double largest) {
  return largest == 0 || (largest >= 0x1p-400 && largest <= 0x1p400);
}

// The unit for values no larger than `largest`, which is finite.
static inline int exponent_for(double largest) { return ilogb(fmax(largest, DBL_MIN)); }

static inline double larger(double a, double b) { return a > b ? a : b; }
static inline double smaller(double a, double b) { return a < b ? a : b; }
