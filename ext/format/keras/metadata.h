// The `metadata` of a Keras checkpoint: the model's config, and what wrote it.
#pragma once

#include "format/keras/state.h"

bool keras_add_metadata(Checkpoint *checkpoint, Json *object, Error *error);
