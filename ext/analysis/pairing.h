// Which tensor of one checkpoint to compare with which of another.
#pragma once

#include "model/contents.h"

typedef struct {
  Tensor *a, *b; // one may be NULL
} Pair;
typedef LIST(Pair) Pairs;

// The two differ only for object-based TensorFlow checkpoints.
typedef enum {
  PAIR_BY_VARIABLE, // wherever in the model it has moved to
  PAIR_AS_RESTORED, // by its place in the object graph alone
} Pairing;

// In the order of `a`, and then what only `b` has.
bool pair_tensors(const Contents *a, const Contents *b, Pairing pairing, Arena *arena, Pairs *pairs,
                  Error *error);

// TensorFlow numbers the functions that it traces, differently in each save: __inference_call_12/y.
// This adds a tensor's name without such a number.
void add_untraced_name(Buffer *out, Text name);
