// Linking an optimizer's state to the weights whose names it records. docs/roles.md has the rule.
#pragma once

#include "model/variable_record.h"

// A format gives one to each such tensor. It lives in the checkpoint's arena.
typedef struct SlotRecord {
  const void *optimizer; // the same for all the state of one, whose tensors are neighbours
  Text parameter;        // as the model names it, without the keys that lead to the model
  Text slot;
} SlotRecord;

// Sets `slot` and `slot_of`. Call it once the tensors have their variables and roles.
bool link_recorded_slots(Checkpoint *checkpoint, Error *error);
