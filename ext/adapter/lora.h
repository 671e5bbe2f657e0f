// Merging a LoRA that PEFT saved: the base's tensors that it changes, each with a ref of its new
// values. No weight is computed here. For the connection's thread only.
#pragma once

#include "model/checkpoint.h"

typedef struct {
  Text name;
  Text ref;
  Tensor *saved; // the adapter's own values for it, if it has any
  int64_t rank;  // 0 if no LoRA is added to it
  double scale;
} LoraChange;

typedef struct {
  LIST(LoraChange) tensors;
  Text options; // what tensor_patch needs beside them, as JSON
} LoraChanges;

// Fails unless every tensor of the adapter has its place. The changes are in `arena`, and borrow
// from both checkpoints.
bool lora_plan(Checkpoint *base, Checkpoint *adapter, Arena *arena, LoraChanges *changes,
               Error *error);
