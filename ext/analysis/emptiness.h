// Files of weights that were saved without them, as happens when a model is spread over processes.
#pragma once

#include "model/checkpoint.h"

// Fails, as `empty`, if it is a file of weights and has no element.
bool checkpoint_has_weights(Checkpoint *checkpoint, Error *error);
