// Which tensor of one checkpoint to compare with which of another.
#pragma once

#include "model/contents.h"

typedef struct {
  Tensor *a, *b; // one may be NULL
} Pair;
typedef LIST(Pair) Pairs;

// In the order of `a`, and then what only `b` has.
bool pair_tensors(const Contents *a, const Contents *b, Arena *arena, Pairs *pairs, Error *error);
