// Files beside a target that loaders consult: an index of shards, a `.meta`, a state file.
#pragma once

#include "model/format.h"

// Fails if one of them would make the new checkpoint read wrongly. They are never touched.
bool check_neighbours(Finder *finder, const WriteJob *job, Error *error);
