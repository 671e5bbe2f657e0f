// Hugging Face's `*.index.json`, whose `weight_map` says which file of a set holds each tensor.
#pragma once

#include "model/format.h"

#define SHARD_INDEX_SUFFIX ".index.json"

// Adds the paths of the files that it names, each once.
bool shard_index_members(Host *host, const char *path, Arena *arena, Strings *members,
                         Error *error);
