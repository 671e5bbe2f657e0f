#include "analysis/check.h"

#include "io/folder_lock.h"
#include "model/format.h"
#include "model/variable.h"
#include "read/hash.h"
#include "read/read_ahead.h"

#define FETCH_AGAIN "Copy or download the file again"

static const struct {
  const char *code, *advice;
} faults[] = {
    [FAULT_MALFORMED] = {"malformed", FETCH_AGAIN ", or save the checkpoint again"},
    [FAULT_TRUNCATED] = {"truncated", FETCH_AGAIN ", or wait until it has been written"},
    [FAULT_CHECKSUM] = {"checksum", FETCH_AGAIN ", or use an earlier checkpoint"},
    [FAULT_COVERAGE] = {"coverage", "Save the checkpoint again, with every partition once"},
    [FAULT_MISSING_SHARD] = {"missing_shard", "Copy or download it beside the others"},
    [FAULT_LFS_POINTER] = {"lfs_pointer", "Until then it holds no data"},
    [FAULT_ZERO_FILLED] = {"zero_filled",
                           "A copy or a save was cut off after space was reserved. " FETCH_AGAIN},
    [FAULT_MIXED_SAVES] = {"mixed_saves", "Copy all of its files again, from one save"},
    [FAULT_INDEX_MISMATCH] = {"index_mismatch", "Fetch the index and its shards from one revision"},
    [FAULT_TRAILING_BYTES] =
        {"trailing_bytes",
         "The tensors can be read, but other readers may refuse the file. " FETCH_AGAIN},
    [FAULT_NOT_CHECKPOINT] = {"not_checkpoint", "Check the path, and where the file came from"},
    [FAULT_UNSUPPORTED] = {"unsupported", "Check it with the library that wrote it"},
    [FAULT_LIMIT] = {"limit", "Check it with the library that wrote it, if you trust it"},
    [FAULT_UNREADABLE] = {"unreadable", "Check its permissions, and the disk"},
    [FAULT_CHANGED] = {"changed", "Check it again once it has been written"},
    [FAULT_USAGE] = {"usage", "Correct the source or the ref"},
};

const char *fault_code(Fault fault) { return faults[fault].code; }

// What has been learnt about one file.
typedef struct {
  File *file;
  uint64_t zeros_from; // UNKNOWN_SIZE until it is needed
  size_t n_summed, n_failed;
  bool is_reported;
} Shard;

typedef struct {
  Arena *arena;
  Problems *problems;
  Arena scratch;
  NameIndex by_address;
  LIST(Shard *) shards;
} Checker;

static bool report(const Checker *checker, Text tensor, Error *error) {
  if (error_is_fatal(error)) return false;
  char escaped[sizeof error->message];
  text_escape(text_of(error->message), escaped, sizeof escaped);
  Problem problem = {.fault = error->fault};
  return (problem.message = arena_printf(checker->arena, error, "%s. %s.", escaped,
                                         faults[problem.fault].advice)) &&
         (!tensor.data || arena_text(checker->arena, tensor, &problem.tensor, error)) &&
         APPEND(checker->arena, *checker->problems, problem, error);
}

static Shard *shard_of(Checker *checker, File *file, Error *error) {
  const NameEntry *entry =
      name_index_find(&checker->by_address, (Text){(const char *)&file, sizeof(File *)});
  if (entry && entry->value < checker->shards.count) return checker->shards.items[entry->value];
  Shard *shard = arena_copy(&checker->scratch, &(Shard){file, .zeros_from = UNKNOWN_SIZE},
                            sizeof *shard, error);
  return shard &&
                 name_index_add(&checker->by_address, &checker->scratch,
                                (Text){(const char *)&shard->file, sizeof(File *)},
                                checker->shards.count, error) &&
                 APPEND(&checker->scratch, checker->shards, shard, error)
             ? shard
             : NULL;
}

static bool find_zeros(Shard *shard, Error *error) {
  if (shard->zeros_from != UNKNOWN_SIZE) return true;
  char bytes[16 * KIB];
  Error failure;
  shard->zeros_from = shard->file->size;
  for (size_t left = 0, size; left == 0 && (size = min_u64(shard->zeros_from, sizeof bytes));
       shard->zeros_from -= size - left) {
    if (!file_read(shard->file, shard->zeros_from - size, size, bytes, &failure))
      return !error_is_fatal(&failure) || (*error = failure, false);
    for (left = size; left && !bytes[left - 1];) left--;
  }
  return true;
}

static void blame_zeros(const Shard *shard, Error *error) {
  Error cause = *error;
  error_set(error, FAULT_ZERO_FILLED, "%.1200s; %.600s is all zeros from offset %" PRIu64 " on",
            cause.message, file_label(shard->file), shard->zeros_from);
}

// A sound file may end in zeros too, so a few don't count, nor do those far from a bad header.
static bool report_structure(const Checker *checker, File *file, Text tensor, Error *error) {
  enum { FEWEST_ZEROS = 24 };
  Shard shard = {file, .zeros_from = UNKNOWN_SIZE};
  Fault fault = error->fault;
  if (file && (fault == FAULT_MALFORMED || fault == FAULT_TRUNCATED || fault == FAULT_CHECKSUM ||
               fault == FAULT_NOT_CHECKPOINT)) {
    if (!find_zeros(&shard, error)) return false;
    if (file->size - shard.zeros_from >=
        max_u64(FEWEST_ZEROS, fault == FAULT_MALFORMED ? file->size / 2 : 0))
      blame_zeros(&shard, error);
  }
  return report(checker, tensor, error);
}

static bool explain_checksum(Checker *checker, const Tensor *tensor, Error *error) {
  enum { FEWEST_ZEROS = 8 };
  for (const Piece *piece = tensor->pieces; piece < tensor->pieces + tensor->n_pieces; piece++) {
    const Extent *extent = piece->extent;
    if (!extent || (piece->state.is_prepared && extent->verdict != VERDICT_DAMAGED)) continue;
    Shard *shard = shard_of(checker, extent->file, error);
    if (!shard || !find_zeros(shard, error)) return false;
    uint64_t size = extent_stored_size(extent);
    if (shard->zeros_from + min_u64(size, FEWEST_ZEROS) <= extent->offset + size)
      blame_zeros(shard, error);
    else
      shard->n_failed++;
    break;
  }
  return true;
}

// A shard that is absent, or only a placeholder, is one problem and not one for each tensor.
static bool check_shards(Checker *checker, const Tensor *tensor, bool *are_present, Error *error) {
  *are_present = true;
  for (const Piece *piece = tensor->pieces; piece < tensor->pieces + tensor->n_pieces; piece++) {
    const Extent *extent = piece->extent;
    if (!extent || extent->compression) continue;
    Shard *shard = shard_of(checker, extent->file, error);
    if (!shard) return false;
    shard->n_summed += piece->has_crc && extent->size;
    if (!shard->is_reported && (file_holds(extent->file, extent->offset, extent->size, error) ||
                                error->fault == FAULT_TRUNCATED))
      continue;
    if (!shard->is_reported && !report(checker, (Text){0}, error)) return false;
    shard->is_reported = true;
    *are_present = false;
  }
  return true;
}

static void plan(void *checkpoint, size_t row, Job *job) {
  Tensor *tensor = ((Checkpoint *)checkpoint)->tensors.items[row];
  if (tensor_has_values(tensor)) job->tensors[0] = tensor;
}

static bool check_tensors(Checker *checker, Checkpoint *checkpoint, Error *error) {
  static const Reducer read_only = {.ignores_order = true};
  ReadAhead ahead = {0};
  bool ok = true, is_present;
  for (size_t i = 0; ok && i < checkpoint->tensors.count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    const char *hash;
    if (!(ok = check_shards(checker, tensor, &is_present, error)) || !is_present) continue;
    if (tensor_has_values(tensor)
            ? !read_ahead(&ahead, &read_only, i, checkpoint->tensors.count, plan, checkpoint, error)
            : !tensor_hash(tensor, &hash, error))
      ok = (error->fault != FAULT_CHECKSUM || explain_checksum(checker, tensor, error)) &&
           report(checker, tensor->name, error);
  }
  read_ahead_free(&ahead);
  return ok;
}

// Where an index holds the checksums, a shard from another save fails nearly all of them.
static bool check_saves(const Checker *checker, const Checkpoint *checkpoint, Error *error) {
  for (size_t i = 0;
       checkpoint->format && checkpoint->format->sums_are_in_index && i < checker->shards.count;
       i++) {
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
  ok = ok && check_tensors(&checker, checkpoint, error) && check_saves(&checker, checkpoint, error);
  // Damage that has been reported would only be met again in the object graph.
  if (ok && problems->count == 0 && !checkpoint_load_variables(checkpoint, error))
    ok = report(&checker, (Text){0}, error);
  if (ok && problems->count) ok = blame_any_change(&checker, checkpoint, error);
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
