// Reads the arguments of torch's _rebuild functions, in place of calling them.
#pragma once

#include "format/pytorch/storage.h"

bool torch_is_tensor(const Pickled *value);
// The Python attributes of a tensor, which may hold more tensors; NULL if it has none.
Pickled *torch_attributes(const Pickled *tensor);
bool torch_add_tensor(TorchFile *torch, Text name, const Pickled *value, bool is_optimizer_state,
                      Error *error);
