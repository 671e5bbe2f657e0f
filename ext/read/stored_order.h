// For work that doesn't care in which order the elements come: the order that is cheapest to read.
#pragma once

#include "model/checkpoint.h"

// Replaces one or two prepared tensors of one shape by prepared ones that have the same elements,
// still side by side, but in the order of the file. It leaves them if there is no such order.
bool use_stored_order(Tensor **tensors, size_t count, Arena *arena, Error *error);
// Whether they are grids that are cut into the same several pieces, and so can be read one by one.
bool are_grids_alike(Tensor *const *tensors, size_t count);

// Whether a prepared tensor has an order, and all that it is computed from lies in that order too.
// Its boxes then cost no more, in that order, than ranges of a row-major tensor do.
bool tensor_has_one_order(const Tensor *tensor);

// Where a tensor starts. One that is computed, or has no pieces, comes before any file.
typedef struct {
  const char *file;
  uint64_t offset;
} StoredPlace;

StoredPlace stored_place_of(const Tensor *tensor);
// Files are in natural order.
int stored_places_compare(StoredPlace a, StoredPlace b);
