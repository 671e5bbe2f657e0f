// Decoding GGUF's quantized blocks, in float32 arithmetic as ggml does. Counts are whole blocks.
#pragma once

#include "model/dtype.h"

typedef void BlockDecoder(const Dtype *dtype, const void *blocks, size_t count, float *out);

BlockDecoder q4_0_to_f32, q4_1_to_f32, q5_0_to_f32, q5_1_to_f32, q8_0_to_f32;
BlockDecoder q2_k_to_f32, q3_k_to_f32, q4_k_to_f32, q5_k_to_f32, q6_k_to_f32;
BlockDecoder q8_1_to_f32, q8_k_to_f32, q1_0_to_f32, q2_0_to_f32, tq1_0_to_f32, tq2_0_to_f32;
BlockDecoder iq1_s_to_f32, iq1_m_to_f32, iq2_xxs_to_f32, iq2_xs_to_f32, iq2_s_to_f32;
BlockDecoder iq3_xxs_to_f32, iq3_s_to_f32, iq4_nl_to_f32, iq4_xs_to_f32, mxfp4_to_f32, nvfp4_to_f32;
