// tensor_patch's option `dequantize`: each weight that is stored as several tensors is replaced by
// one, which goes into the file that held its codes. The base must be safetensors.
#pragma once

#include "format/patch.h"

// Fails unless the base has such weights, and they can be replaced.
bool check_can_dequantize(Checkpoint *base, Error *error);
// Gives the tensor back, if it can be written in place of the weight.
Tensor *fit_to_whole(struct Assembly *assembly, Tensor *given, Error *error);
// The replacement of a weight is in the place of its codes. Fails if one has none.
bool check_all_are_dequantized(const PatchJob *patch, Error *error);

// A copy of the config without its settings of quantization, in the config's arena.
Json *without_quantization(const Json *config, Error *error);
