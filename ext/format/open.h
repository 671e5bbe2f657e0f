// Opening a checkpoint, in the format that claimed it or else the one that its content shows.
#pragma once

#include "model/format.h"

// The caller releases the result, whose snapshot is a witness. Errors name the checkpoint.
Checkpoint *checkpoint_open(Snapshot *snapshot, const Location *location, Error *error);
// Copies the bytes.
Checkpoint *checkpoint_open_blob(Snapshot *snapshot, Text bytes, Error *error);

// Which of the formats that have no magic number to try. See `Format.is_auxiliary`.
typedef enum { TRY_PRIMARY = 1, TRY_AUXILIARY = 2, TRY_ALL = 3 } Candidates;

// Whether a file that is not named like a checkpoint holds one, be it in a format that is read or
// not.
bool format_recognises(Snapshot *snapshot, const char *path, Candidates candidates,
                       bool *recognised, Error *error);

// A save that still has its temporary name. It fails when it is opened.
Location unfinished_save(const char *path);
