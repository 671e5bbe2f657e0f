// The layers that Keras's `model.quantize` has turned into codes and scales.
#pragma once

#include "model/checkpoint.h"

// Sets `is_bare_part` in all the tensors of such a layer, except its bias.
bool keras_mark_quantized(Checkpoint *checkpoint, Error *error);
