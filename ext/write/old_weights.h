// Telling a model's weights in another format, where a loader would find the old values, from the
// other files of its folder.
#pragma once

#include "format/patch.h"

// It lives in the arena of the patch's holder.
typedef struct {
  const PatchJob *patch;
  NameIndex replaced; // the tensors' names
  uint64_t elements;  // of the base's weights
} OldWeights;

bool old_weights_init(OldWeights *weights, const PatchJob *patch, Error *error);
// For a file that is none of the base's own. `is_on_top`: it lies directly in the model's folder.
bool holds_old_weights(const OldWeights *weights, const char *path, bool is_on_top, bool *holds,
                       Error *error);
