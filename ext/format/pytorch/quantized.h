// The scales and zero points of torch's quantized tensors.
#pragma once

#include "format/pytorch/storage.h"

// Describes a dense tensor without listing it. NULL, with an error, for any other value.
typedef Tensor *VectorReader(TorchFile *torch, Text name, const Pickled *value, Error *error);

// For a tensor that has been placed. The quantizer is that argument of _rebuild_qtensor.
bool torch_read_quantizer(TorchFile *torch, Tensor *tensor, const Pickled *quantizer,
                          VectorReader *read_vector, Error *error);
