// Shards that no index lists, and that only their names join. The set of
// "model-00001-of-00004.safetensors" is called "model-*-of-00004.safetensors".
#pragma once

#include "model/format.h"

extern const Format shard_set_format;
