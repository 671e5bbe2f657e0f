// Writing a checkpoint from refs, all or nothing.
#pragma once

#include "source/catalog.h"

typedef struct {
  // As tensor_write takes them. `options` may be absent.
  Text path, tensors, options;
  Strings databases; // the files that SQLite has open, which must come to no harm
  Catalog *catalog;  // for the refs
  Arena *arena;      // for the results

  // The results.
  const char *name;
  FileChanges changes;
} Export;

bool export_checkpoint(Export *export, Error *error);
