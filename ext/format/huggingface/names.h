// The names under which transformers, PEFT and diffusers save a model's weights.
#pragma once

#include "base/text.h"

enum { NOT_PRETRAINED = 1000 };

// The place of a file, an index or a set of shards in the order in which `from_pretrained` looks:
// the lowest is taken. NOT_PRETRAINED is above them all.
unsigned pretrained_rank(Text name);
// Whether the loader of an index of that name looks for it first.
bool is_loaded_before_single_file(Text index_name);
