// Decoding GGUF's quantized blocks, in float32 arithmetic as ggml does. Counts are whole blocks.
#pragma once

#include "model/dtype.h"

typedef void BlockDecoder(const Dtype *dtype, const void *blocks, size_t count, float *out);

BlockDecoder q4_0_to_f32, q4_1_to_f32, q5_0_to_f32, q5_1_to_f32, q8_0_to_f32;
BlockDecoder q2_k_to_f32, q3_k_to_f32, q4_k_to_f32, q5_k_to_f32, q6_k_to_f32;
