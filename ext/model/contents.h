// What a table's source leads to, once it is open: a whole checkpoint, or the one tensor of a ref.
// For the connection's thread only.
#pragma once

#include "model/variable.h"

typedef struct {
  Text text;
  Tensor *tensor;
  // Owns the ref and its derived tensors, and borrows the checkpoints that they come from. The ref
  // lasts as long as there is a reference to it.
  Checkpoint *holder;
} Ref;

// All zeros is nothing. Otherwise just one of `checkpoint` and `ref` is set.
typedef struct {
  Checkpoint *checkpoint;
  Ref *ref;
  const char *file; // the `file` column; NULL for a BLOB
  TensorList tensors;
  // The checkpoint, or the first one that the ref points into, or else the ref's holder.
  Checkpoint *stored;
} Contents;

// These take over one reference. A ref must have been built with its files.
Contents contents_of_checkpoint(Checkpoint *checkpoint);
Contents contents_of_ref(Ref *ref);
// The same contents, with a reference of their own.
Contents contents_share(const Contents *contents);
// Leaves them zeroed.
void contents_release(Contents *contents);

static inline bool contents_are_open(const Contents *contents) { return contents->stored; }
// Fails if the list of tensors can't be trusted to be complete.
bool contents_are_whole(const Contents *contents, Error *error);
// The tensor that is that repeat of the name, or NULL.
bool contents_find(const Contents *contents, Text name, uint64_t occurrence, Tensor **tensor,
                   Error *error);
// A ref's variables are those of the tensor behind it, and are listed in `arena`.
bool contents_variables(const Contents *contents, Arena *arena, Variables *variables, Error *error);
