// The arrays at the leaves of Flax's tree.
#pragma once

#include "container/msgpack.h"
#include "model/checkpoint.h"

// The first key of a map that stands for one large array.
#define FLAX_CHUNKED_KEY "__msgpack_chunked_array__"

// An array's description. It borrows nothing.
typedef struct {
  Numbers dims;
  char type[32];         // NumPy's name for it
  uint64_t offset, size; // of its bytes, in the stream's extent
} FlaxArray;

bool flax_is_array(MsgpackToken token);
// Call it after such a token. It leaves the stream at the array's bytes, which may not be there.
bool flax_describe_array(Stream *stream, MsgpackToken token, FlaxArray *array, Error *error);

// These add a tensor, and leave the stream after it.
bool flax_add_array(Checkpoint *checkpoint, Text name, const FlaxArray *array, Stream *stream,
                    Error *error);
// Call it after FLAX_CHUNKED_KEY, in a map of `n_keys`.
bool flax_add_chunked(Checkpoint *checkpoint, Text name, uint64_t n_keys, Stream *stream,
                      Error *error);
