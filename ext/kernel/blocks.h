// Decoding GGUF's quantized blocks, in float32 arithmetic as ggml does.
#pragma once

#include "model/dtype.h"

typedef void BlockDecoder(const uint8_t *block, float *out);

// NULL for a type that we can't decode.
BlockDecoder *block_decoder(const Dtype *dtype);
