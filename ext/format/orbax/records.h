// The JSON files that Orbax keeps beside its arrays.
#pragma once

#include "base/json.h"
#include "io/file.h"

#define TREE_RECORD "_METADATA"
#define SAVE_RECORD "_CHECKPOINT_METADATA"
#define STRINGS_RECORD "_strings.json"

// The file's object. Python's bare NaN and infinities become strings.
const Json *record_parse(File *file, Arena *arena, Error *error);

// A leaf of the tree that is an array or a number.
typedef struct {
  Text name;
  bool is_packed; // it is in the MessagePack file, and not in the store
} Leaf;

typedef LIST(Leaf) Leaves;

bool record_list_leaves(const Json *tree_record, Arena *arena, Leaves *leaves, Error *error);
