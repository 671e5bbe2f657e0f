// Reading any part of any tensor in bounded memory.
//
//   tensor_prepare   once, on the connection's thread
//   tensor_read...   from any threads
//   tensor_verify    on the connection's thread, before anything that was read is shown
//
// The engine (engine.h) takes all three steps, and is what most callers want. Errors name the file
// and the tensor.
#pragma once

#include "read/pace.h"

bool tensor_prepare(Tensor *tensor, Error *error);

// For quantized blocks, `first` and `count` are whole blocks' elements.
bool tensor_read(const Tensor *tensor, uint64_t first, uint64_t count, void *out, Error *error);

typedef enum {
  VERIFY_READ, // the pieces that were read
  VERIFY_ALL,
} Verification;

bool tensor_verify(Tensor *tensor, Verification which, Error *error);
