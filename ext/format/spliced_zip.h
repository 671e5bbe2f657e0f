// A new zip whose members are splices. They are stored, and not compressed.
#pragma once

#include "format/splice.h"

typedef struct {
  const char *name; // UTF-8
  Splice splice;    // its head and its runs
} SplicedMember;

bool spliced_zip_write(Output *output, const SplicedMember *members, size_t count, Arena *arena,
                       Error *error);
