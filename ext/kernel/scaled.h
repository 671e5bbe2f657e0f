// Sums of squares of doubles overflow and underflow, so they are kept in units of a power of two.
#pragma once

#include <math.h>

enum { SMALLEST_EXPONENT = -1022 };

// The unit for values no larger than `largest`, which is finite.
static inline int exponent_for(double largest) {
  return largest < 0x1p-1022 ? SMALLEST_EXPONENT : ilogb(largest);
}

static inline double larger(double a, double b) { return a > b ? a : b; }
static inline double smaller(double a, double b) { return a < b ? a : b; }
