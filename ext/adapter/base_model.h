// The model that an adapter is merged into, under the names that its modules have once
// transformers has loaded it. For the connection's thread only.
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "model/checkpoint.h"

typedef struct {
  Checkpoint *checkpoint; // borrowed
  const Json *config;     // NULL if it has none
  Text type;              // its model_type, if it has one
  // If the output layer is the table of embeddings: that table, and the copy that a file may hold.
  Tensor *tied_table, *tied_head;
  Buffer name; // scratch
} BaseModel;

// Free it even if this fails.
bool base_model_init(BaseModel *model, Checkpoint *checkpoint, Error *error);
void base_model_free(BaseModel *model);

// The tensor for `module` and then `ending`, or NULL. A tied output layer's is the table.
bool base_model_find(BaseModel *model, Text module, const char *ending, Tensor **tensor,
                     Error *error);
// 0 if its config doesn't say.
int64_t base_model_layers(const BaseModel *model);
// Whether its layers are GPT-2's Conv1D, which keeps a weight as inputs by outputs.
bool base_model_has_conv1d(const BaseModel *model);
