#include "kernel/matmul.h"

#include "base/bytes.h"
#include "kernel/vector.h"

// A pass adds TERMS terms to each element of two rows, whose factors then fill the registers. A
// strip of b is narrow enough to stay in the cache while all the rows go by.
enum { TERMS = 8, STRIP = 256 };

#define REAL float
#define NAMED(name) name##_floats
#include "kernel/matmul_template.h"

#define REAL double
#define NAMED(name) name##_doubles
#include "kernel/matmul_template.h"
