// Choosing a format for a path, and opening it.
#pragma once

#include "model/format.h"

// If `path` is a prefix, or one of the files, of a checkpoint of several files, fills in
// `location`.
bool format_claim(Finder *finder, Text path, Location *location, Error *error);
// The format that a file's name suggests, or NULL.
const Format *format_suggested_by(Text path);
// Whether a file that is not named like a checkpoint holds one, in an incidental format or not.
bool format_recognises(Snapshot *snapshot, const char *path, bool incidental, bool *recognised,
                       Error *error);

// The caller owns the result. Errors name the checkpoint.
Checkpoint *checkpoint_open(Snapshot *snapshot, const Location *location, Error *error);
// Copies the bytes.
Checkpoint *checkpoint_open_blob(Snapshot *snapshot, Text bytes, Error *error);

// The writers, from 0, which is the default; NULL after the last.
const Writer *format_writer(size_t index);
