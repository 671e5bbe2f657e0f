// Finding the chunks of a dataset that were written, through any of HDF5's indexes.
#pragma once

#include "container/hdf5/dataset.h"

typedef struct {
  int64_t start[MAX_RANK]; // its first element
  uint64_t address, size;  // as it is stored; these lie in the file
  Filters filters;         // that it has been through
} Hdf5Chunk;

typedef bool ChunkVisitor(void *context, const Hdf5Chunk *chunk, Error *error);

bool hdf5_each_chunk(Hdf5 *file, const Hdf5Dataset *dataset, ChunkVisitor *visit, void *context,
                     Error *error);
