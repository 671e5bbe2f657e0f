// `metadata.globals`: what loading a checkpoint's pickles would import.
#pragma once

#include "base/json.h"
#include "base/name_index.h"

// Copies into `globals` those of `names` that it lacks.
bool globals_add(NameIndex *globals, Arena *arena, const NameIndex *names, Error *error);
bool globals_put(const NameIndex *globals, Json *object, Error *error);
