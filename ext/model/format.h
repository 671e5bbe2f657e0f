// The interface of a file format. A new one is a file in ext/format/ and a line in its registry.
#pragma once

#include "base/json.h"
#include "base/output.h"
#include "base/path.h"
#include "model/checkpoint.h"

// Where a checkpoint is.
typedef struct {
  const char *name;     // the `file` column
  const char *path;     // the file to open first
  const Format *format; // NULL: the content decides
} Location;

// What a format may use while it looks for a file's siblings.
typedef struct {
  Host *host;
  Arena *arena; // for locations
  FolderCache folder;
} Finder;

// The two ends of a file whose format is not yet known.
typedef struct {
  File *file;
  Text head, tail;
} Probe;

typedef enum {
  MATCH_NO,
  MATCH_POSSIBLE, // only opening it will tell
  MATCH_CERTAIN,  // it has the format's magic number
} Match;

typedef struct {
  Text name;
  Tensor *tensor;
} WriteItem;

typedef struct {
  const char *path;
  WriteItem *items;
  size_t n_items;
  json_t *metadata; // borrowed; NULL unless the user gave some
  Arena *arena;
  Publication *publication;
} WriteJob;

typedef struct {
  const char *option; // its name in tensor_write's `format`
  const char *suffix; // that picks it, if any
  bool takes_metadata;
  bool (*holds)(const Tensor *tensor);
  // Adds the existing files that a checkpoint written at `path` would replace, or be hidden by.
  // NULL: just `path`.
  bool (*replaces)(Finder *finder, const char *path, Strings *files, Error *error);
  bool (*write)(const WriteJob *job, Error *error);
} Writer;

struct Format {
  const char *name;
  // File names that end so are taken to be checkpoints, and must be readable.
  const char *const *suffixes;
  // Such a file often lies beside checkpoints, and a search counts it only if asked to.
  bool is_incidental;

  // Optional. If `path` is a prefix, or one of the files, of a checkpoint of several files, fills
  // in `location`.
  bool (*claim)(Finder *finder, Text path, Location *location, Error *error);
  Match (*probe)(const Probe *probe);
  // Adds the tensors of `file`, and of its siblings, without reading their values.
  bool (*open)(Checkpoint *checkpoint, File *file, Error *error);
  // Optional. Adds the variables that the files record; with no record, each tensor is one.
  bool (*add_variables)(Checkpoint *checkpoint, Error *error);
  // Optional. Fills in the `metadata` column.
  bool (*add_metadata)(Checkpoint *checkpoint, json_t *object, Error *error);
  const Writer *writer;
};
