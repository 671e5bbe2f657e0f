// The path that a checkpoint is to be written to, and the format that it asks for.
#pragma once

#include "model/format.h"

// Cleans a path as the user typed it, and refuses what can't name a new checkpoint.
const char *target_path(Arena *arena, Text typed, Error *error);
// `option` is tensor_write's `format`; without it, the path's suffix decides.
const Writer *target_writer(Text path, Text option, Error *error);
// The target, in its folder's real place. A link that is the target itself gives way as a link.
const char *resolve_target(Finder *finder, Text path, Error *error);
