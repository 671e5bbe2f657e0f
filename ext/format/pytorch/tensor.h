// Reads the arguments of torch's _rebuild functions, in place of calling them.
#pragma once

#include "format/pytorch/storage.h"

// NumPy's arrays count.
bool torch_is_tensor(const Pickled *value);
// A tensor's Python attributes, or an array's objects, which may hold more tensors; else NULL.
Pickled *torch_attributes(const Pickled *tensor);
// What version 1 listed in place of a DTensor or a nested tensor, as several rows; else NULL.
Pickled *torch_former_parts(const Pickled *tensor);
// `role` is what its place in the pickle implies, if anything.
bool torch_add_tensor(TorchFile *torch, Text name, const Pickled *value, Role role, Error *error);
