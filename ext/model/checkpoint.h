// An open checkpoint: its files and its table of contents. Everything lives in its arena.
// Only the connection's thread changes it; other threads read its prepared tensors.
#pragma once

#include "base/name_index.h"
#include "container/zip.h"
#include "model/tensor.h"

typedef struct Format Format;
typedef struct Variable Variable;
typedef struct ObjectGraph ObjectGraph;
typedef LIST(Variable *) Variables;
typedef LIST(Tensor *) GrowingTensors;

// Things that are worked out once and kept, each under the address of something that owns it.
typedef struct {
  Arena *arena;
  LIST(struct Memo) items;
} Memos;

// A run of a file that no tensor is read from, and that only its format can verify.
typedef struct {
  const Extent *range;
  bool (*verify)(void *context, Error *error);
  void *context;
} Attachment;

struct Checkpoint {
  Arena arena;
  Snapshot *snapshot; // borrowed: it must outlive this
  Workers *workers;
  const char *name; // the `file` column; NULL for a BLOB
  const Format *format;
  void *state; // the format's own
  LIST(File *) files;
  uint64_t n_shards;
  GrowingTensors tensors;
  bool has_constants;
  GrowingTensors constants; // use checkpoint_constants
  // Where this release names some tensors anew: those that refs of version 1 name. Never listed.
  LIST(Tensor *) former_tensors;
  NameIndex by_former_name;
  LIST(Flaw *) flaws;
  LIST(ZipArchive) archives; // whose members a check verifies, whether tensors use them or not
  LIST(Attachment) attachments;

  bool has_variables, has_labels;
  bool records_variables; // so that having none is a fact, and not a gap to fill
  Variables variables;
  ObjectGraph *graph; // set with the variables, in an object-based checkpoint

  bool has_assemblies;
  LIST(struct Assembly *) assemblies; // use checkpoint_find_assemblies
  NameIndex by_assembly_name;

  NameIndex by_name;       // built on first use
  GrowingTensors prepared; // its lasting tensors that have been prepared for reading
  Memos memos;
  uint64_t expansion; // bytes of values that its files describe but don't hold
  uint64_t n_grid_pieces;
  unsigned references;
  LIST(struct Cleanup) cleanups;
  LIST(Checkpoint *) borrowed; // released with this one
};

// The caller holds the one reference.
Checkpoint *checkpoint_new(Snapshot *snapshot, const char *name, Error *error);
void checkpoint_release(Checkpoint *checkpoint);
// For what its arena can't free, such as scratch files. `clean` may be called many times.
bool checkpoint_add_cleanup(Checkpoint *checkpoint, void (*clean)(void *context), void *context,
                            Error *error);
// Calls them all and closes its files, as releasing it does. It can still be read afterwards.
void checkpoint_close_files(Checkpoint *checkpoint);

File *checkpoint_add_file(Checkpoint *checkpoint, const char *path, Error *error);
// The bytes are borrowed. They stand for `origin`, or with none for a BLOB.
File *checkpoint_add_memory(Checkpoint *checkpoint, const File *origin, Text bytes, Error *error);
bool checkpoint_has_file(const Checkpoint *checkpoint, FileIdentity identity);
// Fails if one of its paths now leads to another file than when it was opened. For explaining
// damage: files that were read on either side of a save don't fit together.
bool checkpoint_is_current(const Checkpoint *checkpoint, Error *error);
Extent *checkpoint_add_extent(Checkpoint *checkpoint, Extent extent, Error *error);

// Copies the name and the shape. The tensor has no pieces yet.
Tensor *checkpoint_add_tensor(Checkpoint *checkpoint, Text name, const Dtype *dtype, Shape shape,
                              Error *error);
// Takes back all but the first `count` tensors that were added.
void checkpoint_keep_tensors(Checkpoint *checkpoint, size_t count);
// The same, but those that are taken back become former tensors.
bool checkpoint_retire_tensors(Checkpoint *checkpoint, size_t count, Error *error);
bool tensor_count_allowed(uint64_t count, Error *error);
// Gives the tensor a single piece, which is all of `extent` until the caller says otherwise.
Piece *tensor_add_piece(Tensor *tensor, Extent *extent, Error *error);
// The same, for a plain run of a file with no checksum.
Piece *tensor_add_range(Tensor *tensor, File *file, uint64_t offset, uint64_t size, Error *error);

// These take the failure in `error` and put it off, so that listing can go on. They fail only if
// it was fatal.
bool tensor_defer(Tensor *tensor, Error *error);
// For a tensor whose pieces could not all be described.
bool tensor_lose_pieces(Tensor *tensor, Error *error);
bool checkpoint_defer(Checkpoint *checkpoint, Text tensor, bool spoils_listing, Error *error);
// Notes that bytes `start` to `end` of the range belong to no tensor.
bool checkpoint_note_unused(Checkpoint *checkpoint, const Extent *range, uint64_t start,
                            uint64_t end, Error *error);
// Fails if the list of tensors can't be trusted to be complete.
bool checkpoint_is_whole(const Checkpoint *checkpoint, Error *error);

// Counts bytes that a few stored values expand to, against the checkpoint's limit.
bool checkpoint_expand(Checkpoint *checkpoint, uint64_t bytes, Error *error);

// Call once all tensors are added, before checkpoint_find.
bool checkpoint_index(Checkpoint *checkpoint, Error *error);
// The first tensor of that name, or NULL.
Tensor *checkpoint_find(const Checkpoint *checkpoint, Text name);
Tensor *checkpoint_find_occurrence(const Checkpoint *checkpoint, Text name, uint64_t occurrence);

// As a ref of version 1 means it.
Tensor *checkpoint_find_former(const Checkpoint *checkpoint, Text name, uint64_t occurrence);

typedef bool TensorVisitor(void *context, Tensor *tensor, Error *error);
// Visits the tensor or, if it is computed, the stored ones that it comes from.
bool tensor_each_stored(Tensor *tensor, TensorVisitor *visit, void *context, Error *error);

// Tells the values of a stored tensor from any others that its name may come to stand for.
bool tensor_fingerprint(const Tensor *tensor, uint64_t *fingerprint, Error *error);

void *memo_find(const Memos *memos, const void *key);
bool memo_keep(Memos *memos, const void *key, void *value, Error *error);

// Names the tensor and its checkpoint in the error, and returns false.
static inline bool blame_tensor(const Tensor *tensor, Error *error) {
  error_blame(error, tensor->owner->name, tensor->name);
  return false;
}
