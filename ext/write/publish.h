// What tensor_write and tensor_patch share: a request, and putting its files in place.
#pragma once

#include "source/catalog.h"

typedef struct {
  // As the functions take them. `options` may be absent, and only tensor_patch has a `base`.
  Text path, base, tensors, options;
  Strings databases; // the files that SQLite has open, which must come to no harm
  Catalog *catalog;  // for the refs
  Arena *arena;      // for the results

  // The results.
  const char *name;
  FileChanges changes;
} Export;

#define EXISTS_ALREADY "it exists already; the option '{\"overwrite\": true}' replaces it"

bool check_is_permitted(const Export *export, const char *path, Error *error);
// `*options` is an object, or NULL if none are given.
bool parse_options(const Export *export, const Json **options, Error *error);
// Has the job's writer write, and puts its files in place, all or nothing. `withheld` is as in a
// FileStatus, for files that replace none.
bool publish(Export *export, WriteJob *job, bool overwrites, unsigned withheld, Error *error);
