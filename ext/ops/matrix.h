// What the operations on matrices share. They need the same small part of an input, or of their
// result, for many boxes, and keep such panels in a cache of the connection's.
#pragma once

#include "ops/derived.h"

// The tensor's real values. Fails unless it has two axes.
Tensor *matrix_of(Checkpoint *holder, Tensor *tensor, const Operation *operation, Error *error);

// Call it as a tensor that holds panels is built.
bool panels_prepare(Checkpoint *holder, Error *error);

typedef struct Panel {
  const Tensor *tensor; // that it is kept for
  Box box;              // its start tells it from the tensor's other panels
  size_t bytes;
  bool (*fill)(const struct Panel *panel, void *out, Error *error);
} Panel;

// Any thread may call these. The entry's `value` has the bytes, until the caller lets go of it.
CacheEntry *panel_hold(Panel *panel, Error *error);
void panel_let_go(const Panel *panel, CacheEntry *entry);
