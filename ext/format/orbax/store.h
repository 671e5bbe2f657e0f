// The keys that an Orbax checkpoint keeps its arrays under: those of an OCDBT tree, or else the
// paths of plain files. On the connection's thread, while the checkpoint is opened.
#pragma once

#include "container/ocdbt.h"
#include "model/checkpoint.h"

#define OCDBT_MANIFEST "manifest.ocdbt"

typedef struct {
  Checkpoint *checkpoint; // it owns the files
  Text folder;
  Arena *scratch;     // it owns the keys
  KeyedValues values; // in byte order of their keys
  uint64_t n_files, bytes_loaded;
} KeyStore;

bool store_list_tree(KeyStore *store, File *manifest, Error *error);
// The files in the folder's subfolders.
bool store_list_files(KeyStore *store, Error *error);

// The values whose keys start with `prefix`. The result borrows from the store.
KeyedValues store_below(const KeyStore *store, Text prefix);
// Reads a value that describes others, or a part of one, against a limit for the whole store.
bool store_load(KeyStore *store, KeyedValue value, Arena *arena, Text *bytes, Error *error);
