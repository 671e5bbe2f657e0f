// The part of tensor_check that covers the members of a zip which reading the tensors leaves out.
#pragma once

#include "analysis/problems.h"
#include "model/checkpoint.h"

bool check_other_members(Checkpoint *checkpoint, Arena *arena, Problems *problems, Error *error);
