// Showing and comparing tensors' scales and zero points. On the connection's thread.
#pragma once

#include "model/checkpoint.h"

// Adds the JSON of the `quantization` column, or nothing where that is NULL. It fails once `out`
// has more than `limit` bytes.
bool describe_quantization(Tensor *tensor, uint64_t limit, Buffer *out, Error *error);

// For two regular quantizations, of tensors of one shape.
bool compare_scales(Tensor *a, Tensor *b, bool *are_equal, Error *error);
