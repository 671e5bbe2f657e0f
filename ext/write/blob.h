// One tensor as the bytes of a BLOB: the `data`, `npy` and `proto` columns.
#pragma once

#include "base/buffer.h"
#include "model/checkpoint.h"

// Appends at most `limit` bytes, or fails before reading any values. `*exists` is cleared if the
// tensor has no such form.
typedef bool Encoder(Tensor *tensor, uint64_t limit, Buffer *out, bool *exists, Error *error);

Encoder encode_data, encode_npy, encode_proto;
