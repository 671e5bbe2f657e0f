// Visiting all that is in one of HDF5's B-trees, of either version.
#pragma once

#include "container/hdf5/file.h"

typedef enum { OLD_TREE_OF_GROUP, OLD_TREE_OF_CHUNKS } OldTreeType;

typedef struct {
  OldTreeType type;
  uint64_t key_bytes;
  // Gets each child of the leaves, and the key before it.
  bool (*visit)(void *context, Fields key, uint64_t child, Error *error);
  void *context;
} OldTreeWalk;

bool hdf5_walk_old_tree(Hdf5 *file, uint64_t address, const OldTreeWalk *walk, Error *error);

typedef enum {
  TREE_OF_HUGE_OBJECTS = 1,
  TREE_OF_LINK_NAMES = 5,
  TREE_OF_LINK_ORDER = 6,
  TREE_OF_ATTRIBUTE_NAMES = 8,
  TREE_OF_ATTRIBUTE_ORDER = 9,
  TREE_OF_CHUNKS = 10,
  TREE_OF_FILTERED_CHUNKS = 11,
} TreeType;

typedef bool RecordVisitor(void *context, Fields record, Error *error);

// Records come in no particular order. With no visitor, it only verifies the tree.
bool hdf5_walk_tree(Hdf5 *file, uint64_t address, TreeType type, RecordVisitor *visit,
                    void *context, Error *error);
