// A weight that a checkpoint holds more than once has one value, whichever of them a loader reads.
#pragma once

#include "format/patch.h"

// Gives each replacement to all the tensors that hold the same weight. Fails if two of them were
// given different values. The base's variables must have been loaded.
bool spread_to_copies(PatchJob *patch, Error *error);
