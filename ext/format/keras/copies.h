// In the old layout, a layer that is shared with a nested model is stored with each.
#pragma once

#include "model/checkpoint.h"

// Gives the later ones the role of a copy. Every variable must have a tensor and a name.
bool keras_mark_copies(Checkpoint *checkpoint, Error *error);
