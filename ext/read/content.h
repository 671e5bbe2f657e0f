// A tensor's content as a run of bytes: the `data` column.
#pragma once

#include "io/stream.h"
#include "read/read.h"

// The `bytes` column, or UNKNOWN_SIZE. Strings may have to be read for it.
bool tensor_size(Tensor *tensor, uint64_t *size, Error *error);

// The elements of a prepared tensor to hold at a time, when going through it in order.
uint64_t tensor_step(Tensor *tensor);

// These prepare the tensor first and verify it last, so a sink's work counts only if they succeed.

// Whole elements at a time, as tensor_read gives them: strings as StringRefs.
bool tensor_stream_elements(Tensor *tensor, uint64_t first, uint64_t count, Sink *sink,
                            void *context, Error *error);
bool tensor_stream(Tensor *tensor, Sink *sink, void *context, Error *error);
// Appends all of the content.
bool tensor_load(Tensor *tensor, Buffer *out, Error *error);

typedef struct {
  // Optional: called with each string's length, before its bytes.
  bool (*length)(void *context, uint64_t length, Error *error);
  // Optional: called with its bytes, perhaps in several parts.
  Sink *bytes;
  void *context;
} StringVisitor;

bool tensor_each_string(Tensor *tensor, uint64_t first, uint64_t count, StringVisitor visitor,
                        Error *error);

// Compares strings pair by pair. It may be called from any thread.
bool strings_count_differing(const StringRef *a, const StringRef *b, size_t count,
                             uint64_t *differing, Error *error);

// The bytes of a tensor that has no values to give, as stored.
bool tensor_stream_stored(Tensor *tensor, Sink *sink, void *context, Error *error);

// XXH3-128 of the content, or of an opaque tensor's stored bytes, in hex. It is remembered.
bool tensor_hash(Tensor *tensor, const char **hex, Error *error);
