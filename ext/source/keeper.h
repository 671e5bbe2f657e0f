// The checkpoints that a connection keeps parsed from one statement to the next, so that a program
// which runs a statement for each tensor doesn't parse the listing each time.
//
// Only descriptions are kept: no descriptor stays open, and values are read and verified anew. A
// checkpoint is either here or in one statement's catalog. For the connection's thread only.
#pragma once

#include <time.h>

#include "model/format.h"

enum { MAX_KEPT_CHECKPOINTS = 8 };

// A checkpoint from checkpoint_open, and how it came to be.
typedef struct {
  Checkpoint *checkpoint;
  const Format *claimant; // the `format` of its location
  time_t parsed_at;       // no later than the first read of its files
  bool was_kept;          // it has come from a keeper
} Parsed;

// All zeros is an empty one.
typedef struct {
  Parsed kept[MAX_KEPT_CHECKPOINTS]; // oldest first
  size_t count;
} Keeper;

void keeper_clear(Keeper *keeper);

// Takes over the caller's reference, and keeps the checkpoint if that is safe.
void keeper_put(Keeper *keeper, Parsed parsed);
// Hands over the checkpoint at that location, if there is one and `snapshot` sees all that it rests
// on as it was.
bool keeper_take(Keeper *keeper, Snapshot *snapshot, const Location *location, Parsed *parsed);
