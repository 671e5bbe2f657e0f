// Which object in a SavedModel's variables/ stands for which in its graph.
//
// A save gives both the same ids. But variables/ may since have been replaced, rightly or not, and
// TensorFlow loads it as it does any checkpoint: by following the same names from the two roots.
#pragma once

#include "container/message.h"
#include "saved_model.pb-c.h"

typedef struct {
  const Tf__TrackableObject *tracked; // NULL if variables/ has no such object
  bool is_sought;                     // names lead to it from the root, so a load looks for it
} Twin;

// One for each node of `saved`, in the arena. `tracked` may be NULL.
Twin *find_twins(const Tf__TrackableObjectGraph *tracked, const Tf__SavedObjectGraph *saved,
                 Arena *arena, Error *error);
