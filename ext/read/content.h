// A tensor's content as a run of bytes: the `data` column.
#pragma once

#include "io/stream.h"
#include "model/format.h"
#include "read/read.h"

// The `bytes` column, or UNKNOWN_SIZE. Strings may have to be read for it.
bool tensor_size(Tensor *tensor, uint64_t *size, Error *error);

// A Sink that appends to a Buffer.
bool buffer_sink(void *buffer, const void *bytes, size_t size, Error *error);

// These go through the engine. A sink may be called on any thread, though one call at a time, and
// its work counts only if they succeed.

// A range of elements, as tensor_read gives them.
bool tensor_load_range(Tensor *tensor, uint64_t first, uint64_t count, void *out, Error *error);

// As a Sink, for the item at that place in a list. An empty tensor gets one call, of no bytes.
typedef bool ListSink(void *context, size_t index, const void *bytes, size_t size, Error *error);
// All the elements of each item in turn, reading on while the sink works. None may hold strings.
bool items_stream(const WriteItem *items, size_t count, ListSink *sink, void *context,
                  Error *error);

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
