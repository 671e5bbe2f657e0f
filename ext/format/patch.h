// How a format copies a checkpoint with some of its tensors replaced. Each file is planned first,
// so that all that is refused is refused before anything is written. For the connection's thread.
#pragma once

#include "format/splice.h"

// A piece of one of the base's tensors.
typedef struct {
  Tensor *old;
  Piece *piece;
  Tensor *replacement; // of all of `old`, in its dtype; NULL if it stays
} Placement;

typedef struct PatchJob PatchJob;
typedef struct PatchFile PatchFile;

// One file of the copy.
struct PatchFile {
  File *source;
  const char *path;
  LIST(Placement) placements; // all that lie in the source

  // Its plan: the splice, unless it has a function to write it.
  Splice splice;
  bool (*write)(const PatchJob *job, const PatchFile *file, Output *output, Error *error);
  void *state; // the patcher's own
};

// All that it points to is in the holder's arena, or the base's.
struct PatchJob {
  Checkpoint *base;
  Checkpoint *holder;    // of the tensors that a plan makes
  Tensor **replacements; // for each of the base's tensors; NULL where it stays
  bool dequantizes;      // see write/dequantize.h
  bool may_add;
  LIST(WriteItem) additions; // under names that the base lacks
  const PatchFile *enlarged; // the file that takes those, if there are any
  // The base's own come first, starting with the one by which it is found. They are planned and
  // written from last to first, so an index follows its shards.
  LIST(PatchFile *) files;
  NameIndex by_source; // from a source's path to its place in `files`
  void *state;         // the patcher's own
};

struct Patcher {
  // Called for each of the base's own files but an index of shards.
  bool (*plan)(PatchJob *job, PatchFile *file, Error *error);
  // Optional. Why that tensor must keep its shape, or NULL if it needn't. Without it, all must.
  const char *(*shape_problem)(const Tensor *old);
  // Optional. Added to a checkpoint's prefix, it names a file that goes with it if it is there.
  const char *companion;
  // Optional. Names in its folder that are copied whatever they hold, and those that would be
  // stale.
  const char *const *kept, *const *stale;
};

// A `shape_problem` for the formats that have none.
const char *no_shape_problem(const Tensor *old);

// Gives the file its place in the job. The source must last as long as the job.
PatchFile *patch_add_file(PatchJob *job, File *source, Error *error);
// NULL if there is none.
PatchFile *patch_find_file(const PatchJob *job, const char *source_path);

static inline bool placement_is_resized(const Placement *placement) {
  return placement->replacement &&
         !shape_equal(placement->replacement->shape, placement->old->shape);
}

static inline bool placement_has_effect(const Placement *placement) {
  return placement->replacement && (placement->old->elements || placement_is_resized(placement));
}

// Whether any tensor in the file changes its shape.
bool patch_resizes(const PatchFile *file);

// Fails, with a reason that follows "since".
bool refuse_replacing(const Tensor *old, const char *reason, Error *error);
// The part of the replacement that the piece holds.
Tensor *patch_piece_values(PatchJob *job, const Placement *placement, Error *error);
// Why new values can't simply go where the piece's are, or NULL if they can.
const char *storage_problem(const Tensor *old, const Piece *piece);
// An edit of the piece's extent that puts the new values where the old ones were, in their order.
// Fails for a piece that is not a plain run of elements.
bool patch_edit(PatchJob *job, const Placement *placement, Edit *edit, Error *error);
// The edits for all that is replaced in the file, in order, with offsets from the file's start.
bool patch_file_edits(PatchJob *job, const PatchFile *file, Edits *edits, Error *error);
// Plans the file as it is, but for what is replaced in it. It must have no checksums.
bool patch_plan_in_place(PatchJob *job, PatchFile *file, Error *error);
