// NumPy's broadcasting: shapes are matched from their last axes, and an axis of size 1 repeats.
#pragma once

#include "ops/derived.h"

// The shape that both broadcast to. False if there is none.
bool broadcast_shapes(Shape a, Shape b, Numbers *dims);
// The tensor itself, or one in `holder` that repeats it. Its shape must broadcast to `shape`, and
// its elements be movable.
Tensor *broadcast_to(Checkpoint *holder, Tensor *tensor, Shape shape, Error *error);
