// Reading a box of a prepared tensor into any layout. Any thread may call these. The box must not
// be empty, nor of quantized blocks.
#pragma once

#include "model/operation.h"

bool tensor_read_into(const Tensor *tensor, const Box *box, const Target *target, Error *error);
// The box and the target are of a transposition, whose axis N is the tensor's `axes[N]`.
bool tensor_read_transposed(const Tensor *tensor, const uint8_t *axes, const Box *box,
                            const Target *target, Error *error);
// Row-major. A large box is shared among threads, unless they are at work already.
bool tensor_read_box(const Tensor *tensor, const Box *box, void *out, Error *error);
// The read_box of an operation that has only its read_range to go by.
bool read_box_by_ranges(const Tensor *tensor, const Box *box, const Target *target, Error *error);
