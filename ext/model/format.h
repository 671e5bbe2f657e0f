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

typedef LIST(Location) Locations;

// What a format may use while it looks for a checkpoint's files. It may ask the snapshot freely,
// but should list the folder of a file only if the file's name shows that it has siblings.
typedef struct {
  Snapshot *snapshot;
  Arena *arena; // for locations
} Finder;

// The checkpoint that a folder is, or is a part of.
typedef struct {
  Location location; // `name` is NULL if there is none
  bool is_exclusive; // all that is below the folder is that checkpoint's, so it is never searched
  Strings parts; // the names of the checkpoints that it is made of, which a search then leaves out
} FolderClaim;

// For checkpoints that are named by the prefix which their files share.
typedef struct {
  const char *main_ending; // of the file whose presence makes a prefix a checkpoint
  // Leaves the prefix, if `path` is named like one of the files.
  bool (*drop_ending)(Text *path);
} PrefixNaming;

// For files that list the shards of a set. A search that meets a shard finds its index instead.
typedef struct {
  const char *ending; // as a rule, it follows the name that an unsharded file would have
  bool (*has_name)(Text name);
  // Adds the paths of the shards, each once.
  bool (*list_shards)(Finder *finder, const char *path, Strings *shards, Error *error);
} IndexFiles;

typedef struct {
  Text path; // as it is recorded
  Text name; // the last part of that
} PointerTarget;

// For files that hold no tensors, but say which checkpoint their folder means.
typedef struct {
  const char *name;
  // Leaves `target` alone if there is no file at `path`, or it is something else.
  bool (*read)(Finder *finder, const char *path, PointerTarget *target, Error *error);
} PointerFiles;

// The two ends of a file whose format is not yet known.
typedef struct {
  File *file;
  Text head, tail;
  char head_bytes[2048], tail_bytes[8];
} Probe;

// Fails for an empty file, and for what a failed download leaves in a file's place.
bool probe_file(Probe *probe, File *file, Error *error);
// The same, for those who need only the two ends: `file` is left NULL.
bool probe_path(Probe *probe, Snapshot *snapshot, const char *path, Error *error);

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
typedef struct Patcher Patcher; // see format/patch.h

typedef struct {
  const char *path;
  const Writer *writer;
  Checkpoint *holder; // of the tensors that are computed
  WriteItem *items;   // in byte order of their names
  size_t n_items;
  Checkpoint **sources; // that hold the items' values, each once
  size_t n_sources;
  const Json *metadata;     // borrowed; NULL unless the user gave some
  uint64_t max_shard_bytes; // 0 unless the user wants shards
  Strings files;            // all that it will create
  const char *index;        // that one of them which lists the others as shards, if any
  const char *companion;    // one of them that replaces its namesake along with the old checkpoint
  void *plan;               // the writer's own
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
  // Optional. For a job with `max_shard_bytes`, sets its files, its index and its plan.
  bool (*plan_shards)(WriteJob *job, Error *error);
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
  bool suffix_takes_step; // as in "model.ckpt-700"
  // Whose tensors it holds, as the `format` of a safetensors file says it; NULL if anyone's.
  const char *framework;
  // Its files are seldom the weights, but lie beside them. A search counts one only if its pattern
  // names the suffix, or it finds nothing else.
  bool is_auxiliary;
  // A small file with no tensors is a trainer's settings, and not what its folder means.
  bool may_hold_settings;
  // Its files hold any arrays, so beside a run's saves one is no model, unless it is named as one.
  bool may_hold_results;
  // Its files are graphs or lone values, so one with no elements has not lost its weights.
  bool needs_no_weights;
  // Hugging Face's libraries save weights in it, with their settings in a file beside them.
  bool takes_config;
  // Its checksums are in another file than its values, so the two can be from different saves.
  bool sums_are_in_index;

  // One save is a folder of several such checkpoints, which take their number from it.
  bool is_item;

  // Finding checkpoints. These are all optional: a format of single files needs none of them.

  // If `path`, which is no folder, is a prefix or one of the files of a checkpoint of several
  // files, fills in `location`. Shards whose names differ only in their number get one answer.
  bool (*claim)(Finder *finder, Text path, Location *location, Error *error);
  // Fills in `claim` if the folder is one checkpoint, or a part of one.
  bool (*claim_folder)(Finder *finder, Text folder, FolderClaim *claim, Error *error);
  // Adds the checkpoints that a file in the folder calls for, and that are not there. They fail
  // when they are opened.
  bool (*add_lost)(Finder *finder, Text folder, Locations *lost, Error *error);
  // Sets `target` if the folder only stands for another. It is a misuse if it doesn't say which.
  bool (*redirect)(Finder *finder, Text folder, const char **target, Error *error);
  // Sets `name` if `path` is named as one of a set of shards, which `claim` knows by that name. It
  // looks at no file. A search takes the set, but a shard that is named alone stays just that file.
  bool (*name_set)(Arena *arena, Text path, const char **name, Error *error);
  // For a folder that is to mean one checkpoint, and that no claim or pointer has settled. Given
  // those directly in it, in natural order, it may keep only the ones that a loader would prefer.
  bool (*choose)(Finder *finder, Text folder, Locations *candidates, Error *error);
  // Whether a writer gives this name to every save, so that only their folders tell them apart.
  bool (*is_usual_name)(Text name);
  // Whether a file or a folder is a writer's work in progress or its private store, which searches
  // pass over.
  bool (*is_unfinished)(Snapshot *snapshot, const char *path);
  // Whether it is a save that still has its temporary name. Searches pass over it too, but a check
  // reports it.
  bool (*is_unfinished_save)(Snapshot *snapshot, const char *path);
  const PrefixNaming *prefix;
  const IndexFiles *index;
  const PointerFiles *pointer;

  // Reading them.

  // Optional. Without it, a file is opened in this format only if it is claimed or has a suffix.
  Match (*probe)(const Probe *probe);
  // Adds the tensors in `whole`, and in its file's siblings, without reading their values. The
  // extent lasts as long as the checkpoint. It is all of a file unless the format needs no
  // siblings.
  bool (*open)(Checkpoint *checkpoint, Extent *whole, Error *error);
  // Optional. Adds the variables that the files record; with no record, each tensor is one.
  bool (*add_variables)(Checkpoint *checkpoint, Error *error);
  // Optional. Adds the constants of its graph that `open` leaves out, as it would add tensors.
  bool (*add_constants)(Checkpoint *checkpoint, Error *error);
  // Optional. Sets `is_bare_part` in the tensors that are.
  bool (*mark_bare_parts)(Checkpoint *checkpoint, Error *error);
  // Optional. Fills in the `metadata` column.
  bool (*add_metadata)(Checkpoint *checkpoint, Json *object, Error *error);
  const Writer *writer;
  const Patcher *patcher;
};

// Opens all of a file of the checkpoint, in the checkpoint's format.
bool checkpoint_open_file(Checkpoint *checkpoint, File *file, Error *error);

// The constants of its graph that are in no listing. They have no variables, and no refs.
bool checkpoint_constants(Checkpoint *checkpoint, TensorList *constants, Error *error);

// Says that these files are about to be opened in order, so that a store can fetch their headers
// side by side. `index_bytes` is the size of the file that lists their tensors, or 0.
void shards_expect(Snapshot *snapshot, const Strings *paths, uint64_t index_bytes);
// The same for the files' last bytes, which a probe reads, and where a zip has its directory.
void tails_expect(Snapshot *snapshot, const Strings *paths);

typedef bool ShardReader(void *context, File *file, Error *error);

// Reads `first` and, if it is named STEM-NNNNN-of-NNNNN and then `suffix`, the shards after it,
// which count from `base`. A shard's failure is put off, and spoils the listing. Sets `stem`.
bool checkpoint_each_shard(Checkpoint *checkpoint, File *first, Text *stem, unsigned base,
                           const char *suffix, ShardReader *read, void *context, Error *error);
// Opens one of several files. If that fails, it lists none of the file's tensors, and puts it off.
bool checkpoint_open_shard(Checkpoint *checkpoint, File *file, bool *is_listed, Error *error);
