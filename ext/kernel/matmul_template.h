// The body of matmul.c, for one REAL.

typedef struct {
  const REAL *a, *b;
  REAL *out;
  size_t columns;
} NAMED(Strip);

// Adds terms `first` and on to `n_rows` rows, which is 1 or 2.
ALWAYS_INLINE void NAMED(add_terms)(const Product *product, NAMED(Strip) strip, size_t n_rows,
                                    size_t first, size_t n_terms, bool starts) {
  REAL factors[2][TERMS];
  for (size_t row = 0; row < n_rows; row++)
    for (size_t term = 0; term < n_terms; term++)
      factors[row][term] = strip.a[row * product->depth + first + term];
  size_t b_stride = product->b_stride;
  const REAL *restrict b = strip.b + first * b_stride;
  REAL *restrict upper = strip.out;
  REAL *restrict lower = strip.out + (n_rows - 1) * product->out_stride;
  INDEPENDENT for (size_t column = 0; column < strip.columns; column++) {
    REAL sums[2] = {starts ? 0 : upper[column], starts || n_rows == 1 ? 0 : lower[column]};
    UNROLL_8 for (size_t term = 0; term < n_terms; term++) {
      REAL value = b[term * b_stride + column];
      for (size_t row = 0; row < n_rows; row++) sums[row] += factors[row][term] * value;
    }
    upper[column] = WITH_PLAIN_NAN(sums[0]);
    if (n_rows == 2) lower[column] = WITH_PLAIN_NAN(sums[1]);
  }
}

ALWAYS_INLINE void NAMED(multiply_rows)(const Product *product, NAMED(Strip) strip, size_t n_rows) {
  size_t done = product->depth >= TERMS ? TERMS : 1;
  if (done == TERMS)
    NAMED(add_terms)(product, strip, n_rows, 0, TERMS, true);
  else
    NAMED(add_terms)(product, strip, n_rows, 0, 1, true);
  for (; done + TERMS <= product->depth; done += TERMS)
    NAMED(add_terms)(product, strip, n_rows, done, TERMS, false);
  for (; done < product->depth; done++) NAMED(add_terms)(product, strip, n_rows, done, 1, false);
}

VECTORISED static void NAMED(multiply_strip)(const Product *product, NAMED(Strip) strip) {
  for (size_t pair = 0; pair < product->rows / 2; pair++) {
    NAMED(multiply_rows)(product, strip, 2);
    strip.a += 2 * product->depth;
    strip.out += 2 * product->out_stride;
  }
  if (product->rows % 2) NAMED(multiply_rows)(product, strip, 1);
}

void NAMED(multiply)(const Product *product) {
  for (size_t first = 0; first < product->columns; first += STRIP) {
    NAMED(Strip)
    strip = {product->a, (const REAL *)product->b + first, (REAL *)product->out + first,
             min_u64(STRIP, product->columns - first)};
    NAMED(multiply_strip)(product, strip);
  }
}

#undef REAL
#undef NAMED
