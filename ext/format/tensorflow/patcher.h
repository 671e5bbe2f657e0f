// Patching TensorFlow's checkpoints. Their shards, their slices and their graphs stay as they are.
#pragma once

#include "format/patch.h"

extern const Patcher tf_v1_patcher, tf_v2_patcher, savedmodel_patcher;

// A `shape_problem`, for a checkpoint of either version.
const char *tf_shape_problem(const Tensor *old);
