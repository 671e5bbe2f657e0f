// Hugging Face's `*.index.json`, whose `weight_map` says which file of a set holds each tensor.
#pragma once

#include "model/format.h"

bool is_index_name(Text name);
// Fails if the index at `path` would hide the job's target, or has it as one of its shards.
// The two paths must be spelt alike.
bool shard_index_check_beside(Snapshot *snapshot, const char *path, const char *target,
                              const WriteJob *job, Error *error);
