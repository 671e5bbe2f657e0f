// The `hash` column: XXH3-128 of a tensor's content, in hex.
#pragma once

#include "read/engine.h"

// Of the content or, for a tensor with no values to give, of its stored bytes. It is remembered.
bool tensor_hash(Tensor *tensor, const char **hex, Error *error);
bool compare_hashes(Tensor *a, Tensor *b, bool *are_equal, Error *error);
// A key, in the arena, that two tensors share if they agree in that name, their shape and content.
bool tensor_likeness(Tensor *tensor, Text name, Arena *arena, Text *likeness, Error *error);

// For hashing many tensors in one batch. It takes those whose elements are their content.
extern const Reducer hash_reducer;
bool hash_reducer_takes(const Tensor *tensor);
// The text lasts as long as the reducer's result.
const char *hash_result_hex(const void *result);
