// The start of a GGUF file. Its numbers are all little-endian, or all big-endian.
//
//   "GGUF", u32 version, u64 count of tensors, u64 count of pairs, the pairs
//   pair:   a string (the key), u32 type, a value of that type
//   string: u64 size, the bytes
//   array:  u32 type of the items, u64 their count, the items
#pragma once

#include "io/stream.h"
#include "model/format.h"

#define GGUF_MAGIC "GGUF"

typedef struct {
  Stream stream;
  bool is_big_endian;
  uint64_t n_tensors, alignment;
  uint64_t n_splits, n_split_tensors; // of the whole set, if this is one of its files
  uint64_t n_values;                  // turned into JSON
} GgufHeader;

// Leaves the stream at the tensors' descriptions. If there is an `object`, the pairs are put in it.
bool gguf_read_header(GgufHeader *header, Extent *range, Json *object, Error *error);
bool gguf_number(GgufHeader *header, size_t size, uint64_t *value, Error *error);
// Replaces the contents of `name`.
bool gguf_name(GgufHeader *header, Buffer *name, Error *error);
