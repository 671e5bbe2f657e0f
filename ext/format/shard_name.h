// Names such as "model-00002-of-00004.safetensors", which say that a file is one shard of several.
#pragma once

#include "base/text.h"

// The texts are borrowed from the name.
typedef struct {
  Text before; // "model-"
  Text digits; // "00002"; or "*", in the name of the whole set
  Text after;  // "-of-00004.safetensors"
  Text ending; // ".safetensors"
  uint64_t number, count;
} ShardName;

// False for other names, such as "fold-2-of-5.pt", which is a whole model.
bool shard_name_parse(Text name, ShardName *shard);
