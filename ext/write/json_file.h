// The files of JSON that a patch changes: a config, and an index of shards.
#pragma once

#include "format/patch.h"

// All of the file, which must be an object. It is in the arena.
Json *patch_read_json(File *file, Arena *arena, Error *error);
// Plans the file as that object, with a line for each member.
bool patch_plan_json(PatchFile *file, const Json *object, Error *error);
