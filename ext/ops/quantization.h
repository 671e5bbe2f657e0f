// The real values of a tensor that carries its own scale.
#pragma once

#include "model/checkpoint.h"

// For a format to call on a stored tensor of integers. It copies the description, fills in `real`,
// and fails if the vectors don't fit the tensor.
bool tensor_set_quantization(Tensor *tensor, Quantization quantization, Error *error);
// The same, where the channels are groups of elements in row-major order, as if it were flat. The
// result is irregular.
bool tensor_set_block_quantization(Tensor *tensor, Quantization blocks, Error *error);

// Not for an irregular quantization.
uint64_t tensor_count_channels(const Tensor *tensor);

// From a prepared vector, on any thread.
bool coefficient_read(Coefficient coefficient, uint64_t first, uint64_t count, double *out,
                      Error *error);
