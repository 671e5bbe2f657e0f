// A pickle's plain values as JSON: epochs, settings and the like, without the tensors among them.
#pragma once

#include "base/json.h"
#include "container/pickle.h"

// Puts what the pickle holds besides tensors under "values", and what it names under "globals".
bool torch_put_plain_values(const Pickle *pickle, Json *object, Error *error);
