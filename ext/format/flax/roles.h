// What the leaves of a JAX tree are for, whether Flax or Orbax saved it. docs/roles.md has the
// rules.
#pragma once

#include "model/checkpoint.h"

// A Format's `add_variables`, for tensors that are named by their keys, joined with ".". It gives
// them roles and slots, and leaves it to the shared rules to make a variable of each.
bool jax_assign_roles(Checkpoint *checkpoint, Error *error);
