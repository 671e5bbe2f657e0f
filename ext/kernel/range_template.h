// range.c includes this for each type of element, `Stored`. `Bits` and `Signed` are the integers of
// its width. TO_BITS and TO_VALUE lead to and from them, and the exponent is above MANTISSA_BITS.

#define SIGN ((Bits)((Bits)1 << (8 * sizeof(Bits) - 1)))
#define EXPONENT_ONE ((Bits)((Bits)1 << MANTISSA_BITS))
#define INFINITE ((Bits)(SIGN - EXPONENT_ONE))

VECTORISED static void NAMED(count_specials)(const Stored *values, size_t count, Range *range) {
  Bits nans = 0;
  Bits infs = 0;
  for (size_t i = 0; i < count; i++) {
    Signed magnitude = (Signed)(TO_BITS(values[i]) & (SIGN - 1));
    nans += magnitude > (Signed)INFINITE;
    infs += magnitude == (Signed)INFINITE;
  }
  range->nans = nans;
  range->infs = infs;
}

// Values are compared as integers, whose extremes don't depend on the order in which they are met.
// Among those of one sign, the bits are in the order of the magnitudes. Positive values come first
// as unsigned integers, and negative values as signed ones.
//
// Adding one to the exponent masks a NaN or an infinity: it carries into the sign, which puts it
// below every finite value of the other sign.
VECTORISED static Range NAMED(scan)(const Stored *values, size_t count) {
  Bits inner_positive = INFINITE;
  Signed inner_negative = (Signed)(SIGN | INFINITE);
  Signed outer_positive = 0;
  Bits outer_negative = 0;
  Bits largest = 0;
  Bits nonzeros = 0;
  for (size_t i = 0; i < count; i++) {
    Bits bits = TO_BITS(values[i]);
    Bits raised = bits + EXPONENT_ONE;
    Bits magnitude = bits & (SIGN - 1);
    Bits is_nonzero = LOWER(magnitude, 1);
    inner_positive = LOWER(inner_positive, bits);
    inner_negative = (Signed)LOWER(inner_negative, (Signed)bits);
    outer_positive = (Signed)HIGHER(outer_positive, (Signed)raised);
    outer_negative = HIGHER(outer_negative, raised);
    largest = HIGHER(largest, magnitude);
    nonzeros += is_nonzero;
  }

  Range range = {.low = TO_VALUE(inner_positive),
                 .high = TO_VALUE((Bits)inner_negative),
                 .zeros = count - nonzeros};
  bool has_positive = isfinite(range.low);
  bool has_negative = isfinite(range.high);
  if (has_negative) range.low = TO_VALUE((Bits)(outer_negative - EXPONENT_ONE));
  if (has_positive) range.high = TO_VALUE((Bits)((Bits)outer_positive - EXPONENT_ONE));
  range.has_specials = largest >= INFINITE;
  return range;
}

Range NAMED(range)(const Stored *values, size_t count) {
  assert(count < SIGN); // they are counted in lanes of their own width
  Range range = NAMED(scan)(values, count);
  if (range.has_specials) NAMED(count_specials)(values, count, &range);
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
