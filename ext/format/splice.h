// A new file as a list of runs of old files and of tensors. They all go through the engine at once,
// so each is read, and verified, while the one before it is being written.
#pragma once

#include "model/format.h"

// New values in place of some bytes.
typedef struct {
  uint64_t offset, size; // of the old bytes
  Text name;             // of the tensor that had them
  Tensor *values;
  const Tensor *source; // of the values, before they were cut or put in order
  int64_t growth;       // of this edit and all before it; set by edits_arrange
} Edit;

typedef LIST(Edit) Edits;

// Puts them in order. Fails if two overlap.
bool edits_arrange(Edits *edits, Error *error);
// Where an old offset, which is not inside an edit, has gone.
uint64_t edits_move(const Edits *edits, uint64_t offset);

static inline uint64_t edit_new_offset(const Edit *edit) {
  uint64_t new_end = edit->offset + edit->size + (uint64_t)edit->growth;
  return new_end - edit->values->bytes;
}

// A checksum of some of what is written.
typedef struct {
  Checksum kind;
  uint32_t value;
} RunningSum;

// Start from {.holder = ...}, whose arena then holds it all.
typedef struct {
  Checkpoint *holder;
  Text head;
  LIST(WriteItem) runs;
  LIST(RunningSum *) sums; // for each run; NULL where there is none
  LIST(struct SumPlace) sum_places;
  uint64_t size;
} Splice;

// Bytes of an extent as a vector, which is verified as it is read. `name` is for errors, and may be
// absent.
Tensor *bytes_as_tensor(Checkpoint *holder, Text name, Extent *extent, uint64_t offset,
                        uint64_t size, Error *error);

// Copies the bytes, which go before all else.
bool splice_set_head(Splice *splice, Text bytes, Error *error);
// In these, `sum` may be NULL.
bool splice_add_tensor(Splice *splice, Tensor *tensor, RunningSum *sum, Error *error);
// The extent from `start` on, with the edits, which have been arranged.
bool splice_add_edited(Splice *splice, Extent *extent, uint64_t start, const Edits *edits,
                       RunningSum *sum, Error *error);
// Bytes of a file, as they are stored.
bool splice_add_stored(Splice *splice, File *file, uint64_t start, uint64_t end, Error *error);
// Has the finished sum written over the four bytes at `offset`.
bool splice_place_sum(Splice *splice, const RunningSum *sum, uint64_t offset, Error *error);

bool splice_write(const Splice *splice, Output *output, Error *error);
