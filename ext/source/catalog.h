// The checkpoints that a statement has opened, so that a join or a list of refs parses each once.
#pragma once

#include "base/name_index.h"
#include "model/format.h"

typedef struct {
  Snapshot *snapshot;
  Arena arena;
  NameIndex names;
  LIST(struct CatalogEntry *) entries;
  TAILQ_HEAD(, CatalogEntry) open; // least recently used first
  size_t n_open;
  uint64_t bytes;
} Catalog;

void catalog_init(Catalog *catalog, Snapshot *snapshot);
// Checkpoints that others hold stay open.
void catalog_clear(Catalog *catalog);

// Drops the checkpoints that read that file, which has been replaced.
void catalog_forget(Catalog *catalog, FileIdentity file);

// These give the caller a reference, to release.
Checkpoint *catalog_open(Catalog *catalog, const Location *location, Error *error);
// `name` is the `file` of one checkpoint.
Checkpoint *catalog_open_named(Catalog *catalog, const char *name, Error *error);
