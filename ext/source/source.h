// A table's source argument: the checkpoints that it means, opened one at a time.
#pragma once

#include "model/contents.h"
#include "source/catalog.h"
#include "source/locate.h"
#include "source/step.h"

typedef struct {
  Catalog *catalog;
  Arena arena;
  Locations locations; // a BLOB or a ref has one, with no path
  Step *steps;         // of the locations, if they have paths and a folder means more than one
  Text blob, ref;      // borrowed
  Contents held;       // the BLOB's or the ref's
  NameIndex by_name;   // built on first use
  size_t next, expected_end; // the location after the last that was opened, or told to a store
} Source;

// Free it even if this fails. The catalog must outlive it.
bool source_init(Source *source, Catalog *catalog, Text argument, bool is_blob,
                 FolderMeaning meaning, Error *error);
void source_free(Source *source);

// The caller releases the contents, which are left alone on failure.
bool source_open(Source *source, size_t index, Contents *contents, Error *error);
// For an argument that must mean one checkpoint, whose list of tensors is whole.
bool source_open_one(Catalog *catalog, Text argument, bool is_blob, Contents *contents,
                     Error *error);
// Narrows the range of indexes to the checkpoint that may have that `file`.
bool source_find(Source *source, Text file, size_t *first, size_t *end, Error *error);

// Whether its suffix is that of a format that we read.
bool is_named_as_checkpoint(const char *path);
