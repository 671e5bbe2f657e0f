// A tree of arrays in MessagePack, as Flax saves one, and as old versions of Orbax do in their
// `checkpoint` file. A leaf's name is its keys and indices, joined with ".".
#pragma once

#include "model/checkpoint.h"

// Told of a leaf that only says that its array is kept elsewhere. In "PLACEHOLDER://params.w",
// `target` is "params.w". Both texts are borrowed for the call.
typedef bool PlaceholderVisitor(void *context, Text name, Text target, Error *error);

typedef struct {
  PlaceholderVisitor *visit_placeholder;
  void *context;
  // The file may be anything, so give up if many values pass with no array among them.
  bool is_doubtful;

  // What was met, even if the listing then failed.
  bool has_array; // or a placeholder
  bool has_bytes; // that are no array, as other libraries store theirs
} FlaxListing;

// Adds a tensor for each array in `range`, which must not be compressed. Plain numbers and strings
// are passed over. Bytes after the tree are a flaw that spoils the listing.
bool flax_list_tree(Checkpoint *checkpoint, Extent *range, FlaxListing *listing, Error *error);
