// range.c includes this for each type of element, `Stored`. `Bits` and `Signed` are the integers of
// its width. TO_BITS and TO_VALUE lead to and from them, and the exponent is above MANTISSA_BITS.

#define SIGN ((Bits)((Bits)1 << (8 * sizeof(Bits) - 1)))
#define EXPONENT_ONE ((Bits)((Bits)1 << MANTISSA_BITS))
#define INFINITE ((Bits)(SIGN - EXPONENT_ONE))

// Values are compared as integers, whose extremes don't depend on the order in which they are met.
// Among those of one sign, the bits are in the order of the magnitudes. Positive values come first
// as unsigned integers, and negative values as signed ones.
typedef struct {
  Bits inner_positive;
  Signed outer_positive, inner_negative;
  Bits outer_negative;
} NAMED(Extremes);

ALWAYS_INLINE NAMED(Extremes) NAMED(extremes_of)(Stored value) {
  Bits bits = TO_BITS(value);
  return (NAMED(Extremes)){bits, (Signed)bits, (Signed)bits, bits};
}

ALWAYS_INLINE NAMED(Extremes) NAMED(join)(NAMED(Extremes) a, NAMED(Extremes) b) {
  return (NAMED(Extremes)){
      LOWER(a.inner_positive, b.inner_positive), HIGHER(a.outer_positive, b.outer_positive),
      LOWER(a.inner_negative, b.inner_negative), HIGHER(a.outer_negative, b.outer_negative)};
}

// An inner extreme stays infinite if no finite value has its sign. Each half has extremes of its
// own, so that a step need not wait for the one before it. An odd count's middle is in both.
VECTORISED static NAMED(Extremes) NAMED(scan)(const Stored *values, size_t count) {
  NAMED(Extremes) of_first = {INFINITE, 0, (Signed)(SIGN | INFINITE), SIGN};
  NAMED(Extremes) of_second = of_first;
  const Stored *second = values + count / 2;
  UNROLL_4 for (size_t i = 0; i < count - count / 2; i++) {
    of_first = NAMED(join)(of_first, NAMED(extremes_of)(values[i]));
    of_second = NAMED(join)(of_second, NAMED(extremes_of)(second[i]));
  }
  return NAMED(join)(of_first, of_second);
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
  extremes->outer_positive = (Signed)((Bits)outer_positive - EXPONENT_ONE);
  extremes->outer_negative = outer_negative - EXPONENT_ONE;
  range->nans = nans;
  range->infs = infs;
}

ALWAYS_INLINE bool NAMED(is_zero)(Stored value) { return (TO_BITS(value) & (SIGN - 1)) == 0; }

// In halves, as the scan is.
VECTORISED static size_t NAMED(count_zeros)(const Stored *values, size_t count) {
  size_t half = count / 2;
  Bits in_first = 0;
  Bits in_second = 0;
  UNROLL_4 for (size_t i = 0; i < half; i++) {
    if (NAMED(is_zero)(values[i])) in_first++;
    if (NAMED(is_zero)(values[half + i])) in_second++;
  }
  bool ends_in_odd_zero = count % 2 && NAMED(is_zero)(values[count - 1]);
  return (size_t)in_first + in_second + ends_in_odd_zero;
}

// The extremes show whether there are zeros or specials to count. Most batches have neither.
Range NAMED(range)(const Stored *values, size_t count) {
  assert(count < SIGN); // they are counted in lanes of their own width
  NAMED(Extremes) extremes = NAMED(scan)(values, count);
  Range range = {.low = TO_VALUE(extremes.inner_positive),
                 .high = TO_VALUE((Bits)extremes.inner_negative)};
  if (extremes.inner_positive == 0 || (Bits)extremes.inner_negative == SIGN)
    range.zeros = NAMED(count_zeros)(values, count);
  range.has_specials =
      (Bits)extremes.outer_positive >= INFINITE || extremes.outer_negative >= (SIGN | INFINITE);
  if (range.has_specials) NAMED(scan_specials)(values, count, &extremes, &range);

  bool has_positive = isfinite(range.low);
  bool has_negative = isfinite(range.high);
  if (has_negative) range.low = TO_VALUE(extremes.outer_negative);
  if (has_positive) range.high = TO_VALUE((Bits)extremes.outer_positive);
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
