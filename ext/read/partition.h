// Putting a tensor together from pieces, which come in any order and need not form a grid.
#pragma once

#include "model/checkpoint.h"

// Checks that the pieces cover the tensor exactly once, and indexes them if there are several.
bool partition_prepare(Tensor *tensor, Error *error);
bool partition_read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error);
