// The interface of a file format. A new one is a file in ext/format/ and a line in its registry.
#pragma once

#include "base/json.h"
#include "io/publication.h"
#include "model/checkpoint.h"

// Where a checkpoint is.
typedef struct {
  const char *name;     // the `file` column
  const char *path;     // the file to open first
  const Format *format; // NULL: the content decides
} Location;

// What a format may use while it looks for a file's siblings.
typedef struct {
  Snapshot *snapshot;
  Arena *arena; // for locations
} Finder;

// The two ends of a file whose format is not yet known.
typedef struct {
  File *file;
  Text head, tail;
  char head_bytes[2048], tail_bytes[8];
} Probe;

// Fails for an empty file, and for what a failed download leaves in a file's place.
bool probe_file(Probe *probe, File *file, Error *error);

typedef enum {
  MATCH_NO,
  MATCH_POSSIBLE, // only opening it will tell
  MATCH_CERTAIN,  // it has the format's magic number
} Match;

typedef struct {
  Text name;
  Tensor *tensor;
  Text alias; // a second name for the same bytes, if the writer gives it one
} WriteItem;

typedef struct Writer Writer;

typedef struct {
  const char *path;
  const Writer *writer;
  Checkpoint *holder; // of the tensors that are computed
  WriteItem *items;   // in byte order of their names
  size_t n_items;
  Checkpoint **sources; // that hold the items' values, each once
  size_t n_sources;
  const Json *metadata; // borrowed; NULL unless the user gave some
  Arena *arena;
  Publication *publication;
} WriteJob;

struct Writer {
  const char *option; // its name in tensor_write's `format`
  const char *suffix; // that picks it, if any
  // Added to the path, for each file that it writes. With none, it writes the path itself.
  const char *const *endings;
  bool takes_metadata;
  bool (*holds)(const Tensor *tensor);
  // Optional. Why the format can't hold a tensor of that name, or NULL.
  const char *(*name_problem)(Text name);
  // Optional. Fails if a file of its own format beside the target would be read with it, wrongly.
  bool (*check_beside)(Snapshot *snapshot, const WriteJob *job, Error *error);
  bool (*write)(const WriteJob *job, Error *error);
};

// A reader's answer to a file that turns out not to be its own: other formats are then tried.
#define decline(error, ...) fail(error, FAULT_NOT_CHECKPOINT, __VA_ARGS__)

// Makes a failure to parse into such an answer.
static inline bool decline_if_unparsed(Error *error) {
  if (error->fault == FAULT_MALFORMED || error->fault == FAULT_TRUNCATED)
    error->fault = FAULT_NOT_CHECKPOINT;
  return false;
}

struct Format {
  const char *name;
  // File names that end so are taken to be checkpoints, and must be readable.
  const char *const *suffixes;
  // Whose tensors it holds, as the `format` of a safetensors file says it; NULL if anyone's.
  const char *framework;
  // Such a file often lies beside checkpoints, and a search counts it only if asked to.
  bool is_incidental;
  // Its checksums are in another file than its values, so the two can be from different saves.
  bool sums_are_in_index;

  // Optional. If `path` is a prefix, or one of the files, of a checkpoint of several files, fills
  // in `location`.
  bool (*claim)(Finder *finder, Text path, Location *location, Error *error);
  Match (*probe)(const Probe *probe);
  // Adds the tensors in `whole`, and in its file's siblings, without reading their values. The
  // extent lasts as long as the checkpoint. It is all of a file unless the format needs no
  // siblings.
  bool (*open)(Checkpoint *checkpoint, Extent *whole, Error *error);
  // Optional. Adds the variables that the files record; with no record, each tensor is one.
  bool (*add_variables)(Checkpoint *checkpoint, Error *error);
  // Optional. Fills in the `metadata` column.
  bool (*add_metadata)(Checkpoint *checkpoint, Json *object, Error *error);
  const Writer *writer;
};

// Opens all of a file of the checkpoint, in the checkpoint's format.
bool checkpoint_open_file(Checkpoint *checkpoint, File *file, Error *error);

typedef bool ShardReader(void *context, File *file, Error *error);

// Reads `first` and, if it is named STEM-NNNNN-of-NNNNN and then `suffix`, the shards after it,
// which count from `base`. A shard's failure is put off, and spoils the listing. Sets `stem`.
bool checkpoint_each_shard(Checkpoint *checkpoint, File *first, Text *stem, unsigned base,
                           const char *suffix, ShardReader *read, void *context, Error *error);
// Puts off the failure to read one of several shards.
bool checkpoint_defer_shard(Checkpoint *checkpoint, File *file, Error *error);
