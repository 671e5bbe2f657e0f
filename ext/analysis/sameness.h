// Whether two tensors of one dtype and shape are the same, where their values don't settle it.
#pragma once

#include "model/checkpoint.h"

typedef enum { SAMENESS_UNKNOWN, SAMENESS_SAME, SAMENESS_CHANGED } Sameness;

// For two that carry scales, and whose real values agree: other integers and scales can give those.
bool compare_quantized(Tensor *a, Tensor *b, Sameness *sameness, Error *error);
// For two of which one at least has no values to give.
bool compare_undecoded(Tensor *a, Tensor *b, Sameness *sameness, Error *error);
