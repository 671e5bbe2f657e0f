// The names under which transformers, PEFT and diffusers save a model's weights.
#pragma once

#include "base/text.h"

#define PIPELINE_INDEX "model_index.json"

enum { NOT_PRETRAINED = 1000 };

// The place of a file, an index or a set of shards in the order in which `from_pretrained` looks:
// the lowest is taken. NOT_PRETRAINED is above them all.
unsigned pretrained_rank(Text name);
// Whether the loader of an index of that name looks for it first.
bool is_loaded_before_single_file(Text index_name);
// Whether a file of that name is saved beside weights, and neither holds nor lists any.
bool is_companion_name(Text name);
