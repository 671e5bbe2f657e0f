// A pickle's plain values as JSON: epochs, settings and the like, without the tensors among them.
#pragma once

#include "base/json.h"
#include "container/pickle.h"

// Puts what a pickle holds besides tensors under "values".
bool torch_put_plain_values(Pickled *root, Json *object, Error *error);
