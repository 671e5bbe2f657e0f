// The start of a GGUF file: "GGUF", a version, two counts, then the key-value pairs.
#pragma once

#include "io/stream.h"
#include "model/format.h"

#define GGUF_MAGIC "GGUF"

typedef struct {
  Extent whole;
  Stream stream;
  bool is_big_endian;
  uint64_t n_tensors, alignment, n_splits, n_split_tensors;
  uint64_t n_values; // turned into JSON
} GgufHeader;

// Leaves the stream at the tensors' descriptions. If there is an `object`, the pairs are put in it.
bool gguf_read_header(GgufHeader *header, File *file, Json *object, Error *error);
bool gguf_number(GgufHeader *header, size_t size, uint64_t *value, Error *error);
// Replaces the contents of `name`.
bool gguf_name(GgufHeader *header, Buffer *name, Error *error);
