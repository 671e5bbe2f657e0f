// The codes that a tensor's words hold, as a derived tensor with an element for each.
#pragma once

#include "kernel/codes.h"
#include "model/checkpoint.h"

typedef struct {
  unsigned bits; // 2, 4 or 8
  Packing packing;
  const Dtype *dtype; // of the codes: one of a byte to an element
} Unpacking;

// The result has the first codes in row-major order, of which there must be enough for `shape`.
// Those that are PACKED_DOWN are in a matrix of int32 that is as wide as it. It is in no listing.
Tensor *tensor_unpack(Tensor *words, Unpacking unpacking, Shape shape, Error *error);
