// Reading everything, and saying what is wrong. These fail only if the statement must stop.
#pragma once

#include "model/checkpoint.h"

typedef struct {
  Text tensor; // `data` is NULL for the whole file
  Fault fault;
  const char *message; // what, where, and what to do
} Problem;
typedef LIST(Problem) Problems;

bool check_checkpoint(Checkpoint *checkpoint, Arena *arena, Problems *problems, Error *error);
// For a checkpoint that would not open, for the reason in `error`. `path` is NULL for a BLOB.
bool check_unopened(Snapshot *snapshot, const char *path, Arena *arena, Problems *problems,
                    Error *error);

const char *fault_code(Fault fault);
