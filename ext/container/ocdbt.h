// TensorStore's OCDBT: a B+tree of keys, spread over the files of a folder. Only its latest version
// is listed. On the connection's thread.
#pragma once

#include "base/arena.h"
#include "io/file.h"

// A key, and where its value lies.
typedef struct {
  Text key;
  File *file;
  uint64_t offset, size;
} KeyedValue;

typedef LIST(KeyedValue) KeyedValues;

// Gives the files, which must last as long as the values are used.
typedef struct {
  // The path is known to stay inside the folder. Each is asked for once.
  File *(*open)(void *context, Text path, Error *error);
  // A copy of the values that lie inside a node of `origin`.
  File *(*hold)(void *context, const File *origin, Text bytes, Error *error);
  void *context;
} OcdbtFiles;

// In byte order of the keys, each once. The list and its keys are in `arena`.
bool ocdbt_list(File *manifest, OcdbtFiles files, Arena *arena, KeyedValues *values, Error *error);
