// The checkpoints that a statement has opened, so that a join or a list of refs parses each once.
// If they outgrow a budget it drops the least recently used. For the connection's thread only.
#pragma once

#include "source/keeper.h"

typedef struct {
  Snapshot *snapshot; // borrowed
  Keeper *keeper;     // borrowed, and optional: where it finds checkpoints, and leaves its own
  bool parses_afresh; // it takes none from the keeper

  Arena arena;
  NameIndex names; // to places in `entries`
  LIST(struct CatalogEntry *) entries;
  TAILQ_HEAD(, CatalogEntry) open; // least recently used first
  size_t n_open;
  uint64_t bytes, budget;
} Catalog;

// It must not be moved afterwards.
void catalog_init(Catalog *catalog, Snapshot *snapshot);
// Checkpoints that others hold stay open.
void catalog_clear(Catalog *catalog);

// Drops the checkpoints that read that file, which has been replaced.
void catalog_forget(Catalog *catalog, FileIdentity file);
// From now on, it gives only checkpoints that its own statement has parsed.
void catalog_parse_afresh(Catalog *catalog);

// These give the caller a reference, to release.
Checkpoint *catalog_open(Catalog *catalog, const Location *location, Error *error);
// `name` is the `file` of one checkpoint.
Checkpoint *catalog_open_named(Catalog *catalog, const char *name, Error *error);
