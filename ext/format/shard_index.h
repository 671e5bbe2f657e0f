// Hugging Face's `*.index.json`, whose `weight_map` says which file of a set holds each tensor.
#pragma once

#include "model/format.h"

extern const Format shard_index_format;

bool is_index_name(Text name);
// By the content of the first shard that shows it. Where none does, their names decide, so that the
// errors are those of the format that was meant.
const Format *format_of_shards(Snapshot *snapshot, const Strings *paths, Error *error);
// Fails if the index at `path` would hide the job's target, or has it as one of its shards.
// The two paths must be spelt alike.
bool shard_index_check_beside(Snapshot *snapshot, const char *path, const char *target,
                              const WriteJob *job, Error *error);
