// For the operations whose every element comes from those at the same place in the inputs. Their
// derivation's state starts with an Elementwise, and these functions fill in their Operation.
#pragma once

#include "ops/derived.h"

// Some elements of each input, few enough to stay in the cache, back to back in the same order.
typedef struct {
  void *const *inputs;
  size_t count;
} Stretch;

typedef struct {
  // Any thread may call it. `out` is stretch->inputs[0] itself if the two have one dtype.
  bool (*compute)(const Tensor *tensor, const Stretch *stretch, void *out, Error *error);
} Elementwise;

bool elementwise_read_box(const Tensor *tensor, const Box *box, const Target *target, Error *error);
bool elementwise_read_range(const Tensor *tensor, uint64_t first, uint64_t count, void *out,
                            Error *error);
void elementwise_cost(const Tensor *tensor, Cost *cost);
