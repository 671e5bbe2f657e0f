// What a dataset's messages say of its values and where they are.
#pragma once

#include "container/hdf5/datatype.h"
#include "container/hdf5/object.h"
#include "io/filters.h"

typedef enum {
  LAYOUT_PLAIN, // one run of the file, in the object's header or apart from it
  LAYOUT_CHUNKED,
  LAYOUT_UNREAD, // in other files, or behind a filter that we lack
} Hdf5Layout;

typedef enum {
  INDEX_OLD_TREE,
  INDEX_SINGLE,
  INDEX_IMPLICIT,
  INDEX_FIXED_ARRAY,
  INDEX_EXTENSIBLE_ARRAY,
  INDEX_TREE,
} ChunkIndex;

typedef struct {
  Hdf5Type type;
  Hdf5Space space;
  Hdf5Layout layout;
  uint64_t address; // of the run or of the chunks' index; NO_ADDRESS if nothing was written
  uint64_t size;    // of the run, or of a single chunk as it is stored
  Fields fill;      // the element that stands for all unwritten ones; empty for zeros

  // Of chunks.
  int64_t chunk_dims[MAX_RANK];
  uint64_t chunk_bytes; // before any filter
  ChunkIndex index;
  Filters filters;
  bool leaves_edges_unfiltered;
  uint64_t single_mask; // the filters that a single chunk has skipped
  bool is_compact;      // its values are in its object's header
} Hdf5Dataset;

bool hdf5_describe_dataset(Hdf5 *file, const Hdf5Object *object, Hdf5Dataset *dataset,
                           Error *error);
