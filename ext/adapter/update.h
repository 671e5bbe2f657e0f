// The refs that add one module's LoRA to its weight and its bias, rounded where PEFT rounds them.
#pragma once

#include "model/checkpoint.h"

// One module's tensors in an adapter, which are NULL where it has none.
typedef struct {
  Text name;
  Tensor *a, *b;
  Tensor *bias;      // of B
  Tensor *magnitude; // DoRA's
  bool is_embedding;
  bool is_transposed; // its weight is inputs by outputs
  double scale;
} LoraModule;

// Each changes `*ref`, which has the shape and the dtype of `base`, to one in the arena. The
// module's shapes must fit.
bool update_weight(const LoraModule *module, const Tensor *base, Arena *arena, Text *ref,
                   Error *error);
bool update_bias(const LoraModule *module, const Tensor *base, Arena *arena, Text *ref,
                 Error *error);
// The ref of `values`, in the dtype of `base`.
bool update_whole(const Tensor *values, const Tensor *base, Arena *arena, Text *ref, Error *error);
