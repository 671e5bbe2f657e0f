// How a dict's key is spelt, in a tensor's name and in `metadata`.
#pragma once

#include "container/pickle.h"

// A key that has no spelling, or NULL, is named by its position.
void torch_spell_key(Buffer *out, const Pickled *key, size_t position);
