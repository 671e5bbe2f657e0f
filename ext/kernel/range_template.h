// range.c includes this for each type `Real`. `Key` is the signed integer of the same width.
//
// Values are compared as integer keys, whose least and greatest don't depend on the order in which
// they are met. A NaN's key lies beyond that of the infinity of its sign.

// Turns the bits of a value into its key, and back.
ALWAYS_INLINE Key NAMED(flip_negative)(Key bits) { return bits ^ (bits < 0 ? KEY_MAX : 0); }

ALWAYS_INLINE Key NAMED(key_for)(Real value) { return NAMED(flip_negative)((Key)BITS_OF(value)); }

ALWAYS_INLINE Real NAMED(value_for)(Key key) {
  Key bits = NAMED(flip_negative)(key);
  Real value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

ALWAYS_INLINE Range NAMED(scan)(const Real *values, size_t count, bool masks) {
  const Key infinity = NAMED(key_for)(INFINITY);
  Key low = infinity;
  Key high = NAMED(key_for)(-INFINITY);
  Key zeros = 0;
  Key nans = 0;
  Key finite = 0;
  for (size_t i = 0; i < count; i++) {
    Key magnitude = (Key)BITS_OF(values[i]) & KEY_MAX;
    Key key = NAMED(key_for)(values[i]);
    Key keep = masks ? -(Key)(magnitude < infinity) : -1;
    Key for_low = (key & keep) | (KEY_MAX & ~keep);
    Key for_high = (key & keep) | (~KEY_MAX & ~keep);
    low = LOWER(low, for_low);
    high = HIGHER(high, for_high);
    zeros += magnitude == 0;
    if (masks) nans += magnitude > infinity;
    if (masks) finite -= keep;
  }
  size_t infs = masks ? count - (size_t)(finite + nans) : 0;
  return (Range){NAMED(value_for)(low), NAMED(value_for)(high), (size_t)zeros, (size_t)nans, infs};
}

// Masking takes twice as long, and is seldom needed.
VECTORISED static Range NAMED(find_range_of)(const Real *values, size_t count) {
  Range range = NAMED(scan)(values, count, false);
  if (isfinite(range.low) && isfinite(range.high)) return range;
  return NAMED(scan)(values, count, true);
}

Range NAMED(range_of)(const Real *values, size_t count) {
  return NAMED(find_range_of)(values, count);
}

#undef Real
#undef Key
#undef KEY_MAX
#undef NAMED
