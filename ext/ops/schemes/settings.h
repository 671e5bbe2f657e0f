// What a model's config says of its quantization.
#pragma once

#include "ops/schemes/draft.h"

// Its quantization_config or what stands for that, or NULL. It belongs to the checkpoint.
bool checkpoint_quantization_settings(Checkpoint *checkpoint, const Json **settings, Error *error);

static inline int64_t integer_or(const Json *value, int64_t otherwise) {
  return value && value->kind == JSON_INTEGER ? value->integer : otherwise;
}
// Whether the setting is that word, in either case, or is not given.
bool setting_allows(const Json *settings, const char *key, const char *word);
bool setting_is(const Json *settings, const char *key, bool flag);

// The rest is for the settings of FP8 and of compressed-tensors. Those may have several groups of
// modules, which are named by classes that only the model's code knows. So a weight takes the
// settings of the groups that fit its parts, if those agree.

// For codes that are packed along the rows of a matrix of int32, whose shape is known.
bool choose_bits(Draft *draft, Error *error);
// Once the shape and the bits are known.
bool choose_block(Draft *draft, Error *error);
