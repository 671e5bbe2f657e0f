#include "kernel/range.h"

#include "kernel/vector.h"

#define Real float
#define Bits uint32_t
#define Signed int32_t
#define NAMED(name) name##_of_floats
#include "kernel/range_template.h"

#define Real double
#define Bits uint64_t
#define Signed int64_t
#define NAMED(name) name##_of_doubles
#include "kernel/range_template.h"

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
