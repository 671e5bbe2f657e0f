// Choosing a format for a path, and opening it.
#pragma once

#include "model/format.h"

// If `path` is a prefix, or one of the files, of a checkpoint of several files, fills in
// `location`.
bool format_claim(Finder *finder, Text path, Location *location, Error *error);
// The format that a file's name suggests, or NULL.
const Format *format_suggested_by(Text path);
// Whether a file that is not named like a checkpoint holds one, in an incidental format or not.
bool format_recognises(Host *host, const char *path, bool incidental, bool *recognised,
                       Error *error);

// The caller owns the result. Errors name the checkpoint.
Checkpoint *checkpoint_open(Host *host, const Location *location, Error *error);
// Copies the bytes.
Checkpoint *checkpoint_open_blob(Host *host, Text bytes, Error *error);

// `option` is tensor_write's `format`; without it, the path's suffix decides.
const Writer *writer_for(Text path, Text option, Error *error);
