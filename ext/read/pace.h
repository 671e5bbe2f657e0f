// What reading a tensor costs, and so in which steps to read it.
#pragma once

#include "model/checkpoint.h"

// Called on the connection's thread, once its pieces or its inputs are prepared.
bool tensor_estimate_cost(Tensor *tensor, Error *error);

// How best to go through tensors of equal size side by side. It depends on the tensors alone, so
// that sums don't vary with the number of threads.
typedef struct {
  uint64_t chunk;   // elements to read at a time: whole blocks
  unsigned threads; // at most
} Pace;

Pace tensor_pace(Tensor *const *tensors, size_t count);
