// compare.c includes this for each type `Real`. `Bits` is the unsigned integer of the same width.

// Magnitudes are in the order of their bits. Less one, zero wraps round and is never the least.
VECTORISED static Magnitudes NAMED(survey)(const Real *a, const Real *b, size_t count) {
  Bits largest_a = 0;
  Bits largest_b = 0;
  Bits below_smallest = (Bits)-1;
  for (size_t i = 0; i < count; i++) {
    Bits x = BITS_OF(ABSOLUTE(a[i]));
    Bits y = BITS_OF(ABSOLUTE(b[i]));
    Bits below = LOWER(x - 1, y - 1);
    largest_a = HIGHER(largest_a, x);
    largest_b = HIGHER(largest_b, y);
    below_smallest = LOWER(below_smallest, below);
  }
  return (Magnitudes){REAL_OF(largest_a), REAL_OF(largest_b), REAL_OF(below_smallest + 1)};
}

// Copies the pairs, with zeros for those that are not finite. Returns how many of those differ.
VECTORISED static size_t NAMED(mask)(const Real *restrict a, const Real *restrict b, size_t count,
                                     Real *restrict out_a, Real *restrict out_b) {
  const Bits infinity = BITS_OF((Real)INFINITY);
  Bits differing = 0;
  for (size_t i = 0; i < count; i++) {
    Bits x = BITS_OF(ABSOLUTE(a[i]));
    Bits y = BITS_OF(ABSOLUTE(b[i]));
    Bits keep = -(Bits)(HIGHER(x, y) < infinity);
    Bits are_nans = LOWER(x, y) > infinity;
    Bits differs = BITS_OF(a[i]) != BITS_OF(b[i]);
    differing += differs & ~are_nans & ~keep;
    out_a[i] = REAL_OF(BITS_OF(a[i]) & keep);
    out_b[i] = REAL_OF(BITS_OF(b[i]) & keep);
  }
  return differing;
}

static Comparison NAMED(compare_masked)(const Real *a, const Real *b, size_t count) {
  assert(count > 0);
  _Alignas(64) Real finite_a[MOST];
  _Alignas(64) Real finite_b[MOST];
  size_t differing = NAMED(mask)(a, b, count, finite_a, finite_b);
  Comparison comparison = NAMED(compare)(finite_a, finite_b, count);
  comparison.is_masked = true;
  comparison.differing += differing;
  if (differing) comparison.largest_gap = INFINITY;
  return comparison;
}

Comparison NAMED(compare)(const Real *a, const Real *b, size_t count) {
  assert(count <= MOST);
  Magnitudes magnitudes = NAMED(survey)(a, b, count);
  if (!isfinite(magnitudes.largest_a) || !isfinite(magnitudes.largest_b))
    return NAMED(compare_masked)(a, b, count);
  Comparison comparison = QUICKEST_SUM(magnitudes)(a, b, count);
  comparison.largest_a = magnitudes.largest_a;
  comparison.largest_b = magnitudes.largest_b;
  return comparison;
}

#undef Real
#undef Bits
#undef MOST
#undef QUICKEST_SUM
#undef NAMED
