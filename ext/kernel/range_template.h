// range.c includes this for each type of element, `Stored`. `Bits` and `Signed` are the integers of
// its width. TO_BITS and TO_VALUE lead to and from them, and the exponent is above MANTISSA_BITS.

#define SIGN ((Bits)((Bits)1 << (8 * sizeof(Bits) - 1)))
#define EXPONENT_ONE ((Bits)((Bits)1 << MANTISSA_BITS))
#define INFINITE ((Bits)(SIGN - EXPONENT_ONE))

// Values are compared as integers, whose extremes don't depend on the order in which they are met.
// Among those of one sign, the bits are in the order of the magnitudes. Positive values come first
// as unsigned integers, and negative values as signed ones.
typedef struct {
  Bits inner_positive, outer_positive, inner_negative, outer_negative;
} NAMED(Extremes);

// An inner extreme stays infinite if no finite value has its sign.
VECTORISED static NAMED(Extremes) NAMED(scan)(const Stored *values, size_t count) {
  Bits inner_positive = INFINITE;
  Signed outer_positive = 0;
  Signed inner_negative = (Signed)(SIGN | INFINITE);
  Bits outer_negative = SIGN;
  UNROLL_4 for (size_t i = 0; i < count; i++) {
    Bits bits = TO_BITS(values[i]);
    inner_positive = LOWER(inner_positive, bits);
    outer_positive = (Signed)HIGHER(outer_positive, (Signed)bits);
    inner_negative = (Signed)LOWER(inner_negative, (Signed)bits);
    outer_negative = HIGHER(outer_negative, bits);
  }
  return (NAMED(Extremes)){inner_positive, (Bits)outer_positive, (Bits)inner_negative,
                           outer_negative};
}

// Counts NaNs and infinities, and finds the outer extremes without them. Adding one to the exponent
// masks them: it carries into the sign, which puts them below every finite value of the other sign.
VECTORISED static void NAMED(scan_specials)(const Stored *values, size_t count,
                                            NAMED(Extremes) * extremes, Range *range) {
  Signed outer_positive = 0;
  Bits outer_negative = 0;
  Bits nans = 0;
  Bits infs = 0;
  for (size_t i = 0; i < count; i++) {
    Bits bits = TO_BITS(values[i]);
    Bits raised = bits + EXPONENT_ONE;
    Signed magnitude = (Signed)(bits & (SIGN - 1));
    outer_positive = (Signed)HIGHER(outer_positive, (Signed)raised);
    outer_negative = HIGHER(outer_negative, raised);
    nans += magnitude > (Signed)INFINITE;
    infs += magnitude == (Signed)INFINITE;
  }
  extremes->outer_positive = (Bits)outer_positive - EXPONENT_ONE;
  extremes->outer_negative = outer_negative - EXPONENT_ONE;
  range->nans = nans;
  range->infs = infs;
}

VECTORISED static size_t NAMED(count_zeros)(const Stored *values, size_t count) {
  Bits nonzeros = 0;
  UNROLL_4 for (size_t i = 0; i < count; i++) {
    Bits magnitude = TO_BITS(values[i]) & (SIGN - 1);
    Bits is_nonzero = LOWER(magnitude, 1);
    nonzeros += is_nonzero;
  }
  return count - nonzeros;
}

// The extremes show whether there are zeros or specials to count. Most batches have neither.
Range NAMED(range)(const Stored *values, size_t count) {
  assert(count < SIGN); // they are counted in lanes of their own width
  NAMED(Extremes) extremes = NAMED(scan)(values, count);
  Range range = {.low = TO_VALUE(extremes.inner_positive),
                 .high = TO_VALUE(extremes.inner_negative)};
  if (extremes.inner_positive == 0 || extremes.inner_negative == SIGN)
    range.zeros = NAMED(count_zeros)(values, count);
  range.has_specials =
      extremes.outer_positive >= INFINITE || extremes.outer_negative >= (SIGN | INFINITE);
  if (range.has_specials) NAMED(scan_specials)(values, count, &extremes, &range);

  bool has_positive = isfinite(range.low);
  bool has_negative = isfinite(range.high);
  if (has_negative) range.low = TO_VALUE(extremes.outer_negative);
  if (has_positive) range.high = TO_VALUE(extremes.outer_positive);
  return range;
}

#undef SIGN
#undef EXPONENT_ONE
#undef INFINITE
#undef Stored
#undef Bits
#undef Signed
#undef MANTISSA_BITS
#undef TO_BITS
#undef TO_VALUE
#undef NAMED
