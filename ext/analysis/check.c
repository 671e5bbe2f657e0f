#include "analysis/check.h"

#include "analysis/zero_tail.h"
#include "io/folder_lock.h"
#include "model/format.h"
#include "model/variable.h"
#include "read/hash.h"
#include "read/read_ahead.h"

// What has been learnt about one file.
typedef struct {
  File *file;
  uint64_t zeros_from; // UNKNOWN_SIZE until it is needed
  size_t n_summed, n_failed;
  bool is_missing; // and reported as such
} Shard;

typedef struct {
  Arena *arena;
  Problems *problems;
  Arena scratch;
  NameIndex by_address;
  LIST(Shard *) shards;
} Checker;

static bool report(const Checker *checker, Text tensor, Error *error) {
  return problems_add(checker->problems, checker->arena, tensor, error);
}

static Text address_of(File *const *file) { return (Text){(const char *)file, sizeof(File *)}; }

static Shard *shard_of(Checker *checker, File *file, Error *error) {
  const NameEntry *entry = name_index_find(&checker->by_address, address_of(&file));
  if (entry && entry->value < checker->shards.count) return checker->shards.items[entry->value];
  Arena *scratch = &checker->scratch;
  Shard *shard = NEW(scratch, Shard, 1, error);
  if (!shard) return NULL;
  *shard = (Shard){file, .zeros_from = UNKNOWN_SIZE};
  size_t place = checker->shards.count;
  bool ok = APPEND(scratch, checker->shards, shard, error) &&
            name_index_add(&checker->by_address, scratch, address_of(&shard->file), place, error);
  return ok ? shard : NULL;
}

// A sound file may end in zeros too, so a few don't count, nor do those far from a bad header.
static bool report_structure(const Checker *checker, File *file, Text tensor, Error *error) {
  enum { FEWEST_ZEROS = 24 };
  Fault fault = error->fault;
  bool zeros_could_explain = fault == FAULT_MALFORMED || fault == FAULT_TRUNCATED ||
                             fault == FAULT_CHECKSUM || fault == FAULT_NOT_CHECKPOINT;
  if (file && zeros_could_explain) {
    uint64_t zeros_from;
    if (!find_zero_tail(file, &zeros_from, error)) return false;
    uint64_t fewest = max_u64(FEWEST_ZEROS, fault == FAULT_MALFORMED ? file->size / 2 : 0);
    if (file->size - zeros_from >= fewest) blame_zero_tail(file, zeros_from, error);
  }
  return report(checker, tensor, error);
}

// The extent whose checksum failed, as it was read or as its piece was prepared.
static const Extent *find_damaged(const Tensor *tensor) {
  for (size_t i = 0; i < tensor->n_pieces; i++) {
    const Piece *piece = &tensor->pieces[i];
    if (!piece->state.is_prepared || piece->extent->verdict == VERDICT_DAMAGED)
      return piece->extent;
  }
  return NULL;
}

static bool explain_checksum(Checker *checker, const Tensor *tensor, Error *error) {
  enum { FEWEST_ZEROS = 8 };
  const Extent *extent = find_damaged(tensor);
  if (!extent) return true;
  Shard *shard = shard_of(checker, extent->file, error);
  if (!shard) return false;
  if (shard->zeros_from == UNKNOWN_SIZE && !find_zero_tail(shard->file, &shard->zeros_from, error))
    return false;
  uint64_t size = extent_stored_size(extent);
  bool ends_in_zeros = shard->zeros_from + min_u64(size, FEWEST_ZEROS) <= extent->offset + size;
  if (ends_in_zeros)
    blame_zero_tail(shard->file, shard->zeros_from, error);
  else
    shard->n_failed++;
  return true;
}

// A shard that is absent, or only a placeholder, is one problem and not one for each tensor. That
// it is too short for this piece is the tensor's own problem.
static bool check_shard(Checker *checker, Shard *shard, const Extent *extent, Error *error) {
  if (shard->is_missing || file_holds(extent->file, extent->offset, extent->size, error))
    return true;
  if (error->fault == FAULT_TRUNCATED) return true;
  shard->is_missing = true;
  return report(checker, (Text){0}, error);
}

static bool check_shards(Checker *checker, const Tensor *tensor, bool *are_present, Error *error) {
  *are_present = true;
  for (size_t i = 0; i < tensor->n_pieces; i++) {
    const Piece *piece = &tensor->pieces[i];
    if (piece->extent->compression) continue;
    Shard *shard = shard_of(checker, piece->extent->file, error);
    if (!shard || !check_shard(checker, shard, piece->extent, error)) return false;
    if (piece->has_crc && piece->extent->size) shard->n_summed++;
    if (shard->is_missing) *are_present = false;
  }
  return true;
}

static void plan(void *tensors, size_t row, Job *job) {
  Tensor *tensor = ((const TensorList *)tensors)->items[row];
  if (tensor_has_values(tensor)) job->tensors[0] = tensor;
}

static bool read_everything(ReadAhead *ahead, TensorList tensors, size_t row, Error *error) {
  static const Reducer read_only = {.ignores_order = true};
  Tensor *tensor = tensors.items[row];
  const char *hash;
  if (!tensor_has_values(tensor)) return tensor_hash(tensor, &hash, error);
  return read_ahead(ahead, &read_only, row, tensors.count, plan, &tensors, error);
}

static bool check_tensor(Checker *checker, ReadAhead *ahead, TensorList tensors, size_t row,
                         Error *error) {
  const Tensor *tensor = tensors.items[row];
  bool is_present;
  if (!check_shards(checker, tensor, &is_present, error)) return false;
  if (!is_present || read_everything(ahead, tensors, row, error)) return true;
  if (error->fault == FAULT_CHECKSUM && !explain_checksum(checker, tensor, error)) return false;
  return report(checker, tensor->name, error);
}

static bool check_tensors(Checker *checker, TensorList tensors, Error *error) {
  ReadAhead ahead = {0};
  bool ok = true;
  for (size_t row = 0; ok && row < tensors.count; row++)
    ok = check_tensor(checker, &ahead, tensors, row, error);
  read_ahead_free(&ahead);
  return ok;
}

// Where an index holds the checksums, a shard from another save fails nearly all of them.
static bool check_saves(const Checker *checker, const Checkpoint *checkpoint, Error *error) {
  if (!checkpoint->format->sums_are_in_index) return true;
  for (size_t i = 0; i < checker->shards.count; i++) {
    const Shard *shard = checker->shards.items[i];
    if (shard->n_failed < 2 || shard->n_failed * 2 < shard->n_summed) continue;
    error_set(error, FAULT_MIXED_SAVES,
              "%s: %zu of its %zu tensors fail their checksums, so it is probably from another "
              "save than the index",
              shard->file->path, shard->n_failed, shard->n_summed);
    return report(checker, (Text){0}, error);
  }
  return true;
}

// One of our writers may be swapping the files at this moment, and is done once it lets us in.
static bool await_writers(Snapshot *snapshot, const char *path, Error *error) {
  int lock;
  if (!folder_lock_shared(snapshot->storage->workers, path_folder(text_of(path)), &lock, error))
    return false;
  folder_unlock(lock);
  return true;
}

// Files from either side of a save don't fit together, though neither save is damaged.
static bool blame_any_change(const Checker *checker, Checkpoint *checkpoint, Error *error) {
  const char *path = checkpoint->files.count ? checkpoint->files.items[0]->path : NULL;
  if (path && !await_writers(checkpoint->snapshot, path, error)) return false;
  bool is_current = checkpoint_is_current(checkpoint, error);
  for (size_t i = 0; is_current && i < checkpoint->borrowed.count; i++)
    is_current = checkpoint_is_current(checkpoint->borrowed.items[i], error);
  if (is_current) return true;
  checker->problems->count = 0;
  return report(checker, (Text){0}, error);
}

bool check_checkpoint(Checkpoint *checkpoint, Arena *arena, Problems *problems, Error *error) {
  Checker checker = {.arena = arena, .problems = problems};
  bool ok = true;
  for (size_t i = 0; ok && i < checkpoint->flaws.count; i++) {
    const Flaw *flaw = checkpoint->flaws.items[i];
    error_set(error, flaw->fault, "%s", flaw->message);
    ok = report_structure(&checker, flaw->shard, flaw->tensor, error);
  }
  TensorList tensors = {checkpoint->tensors.items, checkpoint->tensors.count};
  ok = ok && check_tensors(&checker, tensors, error) && check_saves(&checker, checkpoint, error);
  // Damage that has been reported would only be met again in the object graph.
  if (ok && problems->count == 0 && !checkpoint_load_variables(checkpoint, error))
    ok = report(&checker, (Text){0}, error);
  if (ok && problems->count) ok = blame_any_change(&checker, checkpoint, error);
  arena_free(&checker.scratch);
  return ok;
}

bool check_ref(Ref *ref, Arena *arena, Problems *problems, Error *error) {
  Checker checker = {.arena = arena, .problems = problems};
  bool ok = check_tensors(&checker, (TensorList){&ref->tensor, 1}, error);
  Variable *variable;
  if (ok && problems->count == 0 && !tensor_variable(ref->tensor, &variable, error))
    ok = report(&checker, (Text){0}, error);
  if (ok && problems->count) ok = blame_any_change(&checker, ref->holder, error);
  arena_free(&checker.scratch);
  return ok;
}

bool check_unopened(Snapshot *snapshot, const char *path, Arena *arena, Problems *problems,
                    Error *error) {
  if (path && !await_writers(snapshot, path, error)) return false;
  if (path && !snapshot_is_current(snapshot, path)) fail_changed(error, path);
  File file;
  if (path) file_init(&file, snapshot, path);
  bool ok = report_structure(&(Checker){.arena = arena, .problems = problems}, path ? &file : NULL,
                             (Text){0}, error);
  if (path) file_close(&file);
  return ok;
}
