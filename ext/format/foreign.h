// Files that users take for checkpoints, but that we don't read.
#pragma once

#include "model/format.h"

// Fails, saying what the file is, if it is known.
bool refuse_foreign(const Probe *probe, Error *error);
// Whether it is named like a model in a format that is not read.
bool is_foreign_name(Text path);
// Whether it starts like a model in a format that is not read.
bool is_foreign_model(const Probe *probe);
