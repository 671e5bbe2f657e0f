// Finds the tensors in a pickle, and names each by the keys and indices that lead to it.
#pragma once

#include "format/pytorch/storage.h"

// Adds every tensor that can be reached from `root`, with `prefix` before its name.
bool torch_add_tensors(TorchFile *torch, Pickled *root, Text prefix, Error *error);
