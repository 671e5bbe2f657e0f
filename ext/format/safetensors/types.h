// A safetensors file: a u64 length, a JSON header of that length, then the tensors back to back.
#pragma once

#include "model/format.h"

#define SAFETENSORS_METADATA_KEY "__metadata__"
enum { SAFETENSORS_LENGTH_BYTES = 8 };

extern const Format safetensors_format;
extern const Writer safetensors_writer;

// The header's spelling of a dtype; NULL if the format lacks it.
const char *safetensors_code(const Dtype *dtype);
