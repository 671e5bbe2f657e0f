// The model that an adapter is merged into, under the names that its modules have once
// transformers has loaded it. For the connection's thread only.
#pragma once

#include "base/buffer.h"
#include "base/json.h"
#include "model/checkpoint.h"

#define HEAD_MODULE "lm_head"

typedef struct {
  Checkpoint *checkpoint; // borrowed
  const Json *config;     // NULL if it has none
  Text type;              // its model_type, if it has one
  bool is_tied;
  // If the output layer is the table of embeddings: that table, and the copy that a file may hold.
  Tensor *tied_table, *tied_head;
  // In their place once they are untied. The head starts with the table's values. It may be in no
  // file, and then gives only a name, a dtype and a shape.
  Tensor *old_table, *own_head;
  bool lacks_prefix; // a module was found under a shorter name
  Buffer name;       // scratch
} BaseModel;

// Free it even if this fails.
bool base_model_init(BaseModel *model, Checkpoint *checkpoint, Error *error);
void base_model_free(BaseModel *model);

// The tensor for `module` and then `ending`, or NULL. A tied output layer's is the table.
bool base_model_find(BaseModel *model, Text module, const char *ending, Tensor **tensor,
                     Error *error);
// Whether the weight, which may be NULL, is or might be both the table and the output layer.
bool base_model_may_tie(const BaseModel *model, const Tensor *weight);
// Whether a head of its own, and tie_word_embeddings false, would change nothing else.
// `is_head_named` if the adapter shows that its output layer is HEAD_MODULE.
bool base_model_can_untie(const BaseModel *model, bool is_head_named);
bool base_model_untie(BaseModel *model, Arena *arena, Error *error);
// 0 if its config doesn't say.
int64_t base_model_layers(const BaseModel *model);
// Whether its layers are GPT-2's Conv1D, which keeps a weight as inputs by outputs.
bool base_model_has_conv1d(const BaseModel *model);
