// formula.c includes this for each type of arithmetic, `Real`.

VECTORISED static void NAMED(apply)(StepKind kind, const Real *restrict a, const Real *restrict b,
                                    size_t count, Real *restrict out) {
  if (kind == STEP_ADD)
    for (size_t i = 0; i < count; i++) out[i] = WITH_PLAIN_NAN(a[i] + b[i]);
  else if (kind == STEP_SUBTRACT)
    for (size_t i = 0; i < count; i++) out[i] = WITH_PLAIN_NAN(a[i] - b[i]);
  else if (kind == STEP_MULTIPLY)
    for (size_t i = 0; i < count; i++) out[i] = WITH_PLAIN_NAN(a[i] * b[i]);
  else
    for (size_t i = 0; i < count; i++) out[i] = WITH_PLAIN_NAN(a[i] / b[i]);
}

VECTORISED static void NAMED(fill)(Real number, size_t count, Real *out) {
  for (size_t i = 0; i < count; i++) out[i] = number;
}

#undef Real
#undef NAMED
