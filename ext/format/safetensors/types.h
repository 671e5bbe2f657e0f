// A safetensors file: a u64 length, a JSON header of that length, then the tensors back to back.
//
//   {"__metadata__": {KEY: TEXT, ...},
//    NAME: {"dtype": "F32", "shape": [2, 3], "data_offsets": [START, END]}, ...}
//
// The offsets count from the end of the header.
#pragma once

#include "model/format.h"

#define SAFETENSORS_METADATA_KEY "__metadata__"
enum { SAFETENSORS_LENGTH_BYTES = 8 };

extern const Format safetensors_format;
extern const Writer safetensors_writer;
extern const Patcher safetensors_patcher;

// The header's spelling of a dtype; NULL if the format lacks it.
const char *safetensors_code(const Dtype *dtype);

// All of one file. It reorders the items, which the writer must hold.
bool safetensors_write_items(Output *output, WriteItem *items, size_t count, const Json *metadata,
                             Error *error);

// A header is written in this order: its start, any members, and its end.
void safetensors_start_header(Buffer *header);
void safetensors_add_metadata_member(Buffer *header, const Json *metadata);
// Follows a tensor's name, dtype and shape.
void safetensors_end_entry(Buffer *header, uint64_t offset, uint64_t size);
bool safetensors_end_header(Buffer *header, Error *error);
