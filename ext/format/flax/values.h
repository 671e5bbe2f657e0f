// The plain numbers and strings of Flax's tree, for the `metadata` column.
#pragma once

#include "base/json.h"
#include "io/extent.h"

// Puts them in `object`, as `values`. The tree in `range` must have been listed without an error.
bool flax_put_values(Extent *range, Json *object, Error *error);
