// range.c includes this for each type `Real`. `Bits` and `Signed` are the integers of its width.

VECTORISED static void NAMED(count_specials)(const Real *values, size_t count, Range *range) {
  const Signed infinity = (Signed)BITS_OF((Real)INFINITY);
  Bits nans = 0;
  Bits infs = 0;
  for (size_t i = 0; i < count; i++) {
    Signed magnitude = (Signed)BITS_OF(ABSOLUTE(values[i]));
    nans += magnitude > infinity;
    infs += magnitude == infinity;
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
VECTORISED static Range NAMED(scan)(const Real *values, size_t count) {
  const Bits exponent_one = BITS_OF((Real)2) - BITS_OF((Real)1);
  const Bits infinity = BITS_OF((Real)INFINITY);
  const Bits sign = BITS_OF((Real)-0.0);
  Bits inner_positive = infinity;
  Signed inner_negative = (Signed)(sign | infinity);
  Signed outer_positive = 0;
  Bits outer_negative = 0;
  Bits largest = 0;
  Bits nonzeros = 0;
  for (size_t i = 0; i < count; i++) {
    Bits bits = BITS_OF(values[i]);
    Bits raised = bits + exponent_one;
    Bits magnitude = bits & ~sign;
    inner_positive = LOWER(inner_positive, bits);
    inner_negative = LOWER(inner_negative, (Signed)bits);
    outer_positive = HIGHER(outer_positive, (Signed)raised);
    outer_negative = HIGHER(outer_negative, raised);
    largest = HIGHER(largest, magnitude);
    nonzeros += LOWER(magnitude, 1);
  }

  Range range = {REAL_OF(inner_positive), REAL_OF((Bits)inner_negative), .zeros = count - nonzeros};
  bool has_positive = isfinite(range.low);
  bool has_negative = isfinite(range.high);
  if (has_negative) range.low = REAL_OF(outer_negative - exponent_one);
  if (has_positive) range.high = REAL_OF((Bits)outer_positive - exponent_one);
  range.has_specials = largest >= infinity;
  return range;
}

Range NAMED(range)(const Real *values, size_t count) {
  Range range = NAMED(scan)(values, count);
  if (range.has_specials) NAMED(count_specials)(values, count, &range);
  return range;
}

#undef Real
#undef Bits
#undef Signed
#undef NAMED
