// A tensor that is stored as a regular grid of chunks, as in HDF5 and zarr. Each chunk is an extent
// of its own, row-major, and stored whole even where it reaches past the tensor's edge.
//
// A format adds the chunks that it finds, in any order. Time and memory grow with those alone: a
// run of absent chunks, however long, becomes a few pieces. On the connection's thread.
#pragma once

#include "model/checkpoint.h"

typedef struct {
  Tensor *tensor;
  uint64_t chunk_bytes;     // the size that each chunk's extent must have
  uint64_t n_chunks;        // absent ones too
  int64_t counts[MAX_RANK]; // of chunks along each axis

  // Private.
  const int64_t *chunk_dims, *chunk_strides;
  Encoding encoding;
  LIST(Piece) pieces;
} Grid;

// The tensor's dtype must have a fixed size. `chunk_dims` is copied.
bool grid_init(Grid *grid, Tensor *tensor, const int64_t *chunk_dims, Encoding encoding,
               Error *error);
// `start` is the chunk's first element. A chunk that lies wholly outside the tensor, as one may
// after an array has shrunk, is passed over.
bool grid_add_chunk(Grid *grid, const int64_t *start, Extent *extent, Error *error);

// One of these two gives the tensor its pieces. Until then it has none, so a failure of any call
// here can be put off with tensor_lose_pieces.

// An absent chunk is damage.
bool grid_finish(Grid *grid, Error *error);
// An absent chunk repeats `value`: one element as a chunk would store it, or NULL for zeros.
// `origin` is the file that says so.
bool grid_finish_filled(Grid *grid, const void *value, const File *origin, Error *error);
