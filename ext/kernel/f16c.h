// float16 to and from float32 by x86's own instructions, which are several times quicker than the
// plain loops. They give the same bits, since they leave to those whatever they would do otherwise.
#pragma once

#include <stddef.h>
#include <stdint.h>

// These return how many of the first values they have converted: none on other processors.
size_t f16c_decode(const uint16_t *halves, size_t count, float *out);
size_t f16c_encode(const float *values, size_t count, uint16_t *out);
