// TensorFlow's V1 checkpoint: one sorted table of SavedTensorSlices, or several shards, each whole.
#pragma once

#include "model/format.h"

extern const Format tf_v1_format;
extern const Writer tf_v1_writer;
