// The training step that a checkpoint's name gives: the `number` column.
#pragma once

#include "model/format.h"

typedef struct {
  Text digits; // within the name; `data` is NULL if it gives no step
  uint64_t number;
  bool is_explicit; // the name says that it is a save: "step_100", "ckpt-100" or just "100"
} Step;

static inline bool step_is_known(Step step) { return step.digits.data; }

// Of one part of a path.
Step step_in_name(Text name);
// From its own name or, if that is one that every save has, from its folder's.
Step step_of_location(const Location *location);
// Puts the checkpoints of each run together and in the order of their steps, with those that have
// none last. Gives the steps in that order.
Step *steps_sort(Arena *arena, Locations *locations, Error *error);
