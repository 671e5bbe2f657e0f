#include "model/format.h"

// It leaves the tail unread.
static bool probe_head(Probe *probe, File *file, Error *error) {
  probe->file = file;
  probe->head = (Text){probe->head_bytes, min_u64(file->size, sizeof probe->head_bytes)};
  if (!file_read(file, 0, probe->head.size, probe->head_bytes, error)) return false;
  if (file->size == 0)
    error_set(error, FAULT_TRUNCATED, "it is empty: 0 bytes");
  else if (refuse_placeholder(probe->head, error))
    return true;
  return fail_within(error, "%s", file_label(file));
}

bool probe_file(Probe *probe, File *file, Error *error) {
  probe->tail = (Text){probe->tail_bytes, min_u64(file->size, sizeof probe->tail_bytes)};
  return probe_head(probe, file, error) &&
         file_read(file, file->size - probe->tail.size, probe->tail.size, probe->tail_bytes, error);
}

bool probe_path(Probe *probe, Snapshot *snapshot, const char *path, Error *error) {
  File file;
  file_init(&file, snapshot, path);
  bool ok = probe_file(probe, &file, error);
  file_close(&file);
  probe->file = NULL;
  return ok;
}

// A header says about twice as much of a tensor as an index does.
void shards_expect(Snapshot *snapshot, const Strings *paths, uint64_t index_bytes) {
  enum { USUAL_HEADER_BYTES = 64 * KIB, LARGEST_GUESS = MIB, HEADER_TO_INDEX = 2 };
  if (paths->count < 2) return;
  uint64_t guess = min_u64(HEADER_TO_INDEX * index_bytes / paths->count, LARGEST_GUESS);
  snapshot_expect_heads(snapshot, paths, max_u64(guess, USUAL_HEADER_BYTES));
}

void tails_expect(Snapshot *snapshot, const Strings *paths) {
  // As far back as libzip looks for the end of a directory.
  enum { TAIL_BYTES = 65 * KIB };
  for (size_t i = 0; i < paths->count && is_url(text_of(paths->items[i])); i++) {
    File file;
    file_init(&file, snapshot, paths->items[i]);
    uint64_t size = min_u64(file.size, TAIL_BYTES);
    if (file_is_regular(&file)) file_expect(&file, file.size - size, size);
    file_close(&file);
  }
}

bool checkpoint_open_file(Checkpoint *checkpoint, File *file, Error *error) {
  Extent *whole = checkpoint_add_extent(checkpoint, whole_file(file), error);
  return whole && checkpoint->format->open(checkpoint, whole, error);
}

// The format adds them to an empty listing, which stands in for the real one meanwhile.
static bool load_constants(Checkpoint *checkpoint, Error *error) {
  GrowingTensors listed = checkpoint->tensors;
  checkpoint->tensors = (GrowingTensors){0};
  checkpoint->has_constants = checkpoint->format->add_constants(checkpoint, error);
  checkpoint->constants = checkpoint->tensors;
  checkpoint->tensors = listed;
  if (!checkpoint->has_constants) error_blame(error, checkpoint->name, (Text){0});
  return checkpoint->has_constants;
}

bool checkpoint_constants(Checkpoint *checkpoint, TensorList *constants, Error *error) {
  bool is_due = checkpoint->format->add_constants && !checkpoint->has_constants;
  if (is_due && !load_constants(checkpoint, error)) return false;
  *constants = (TensorList){checkpoint->constants.items, checkpoint->constants.count};
  return true;
}

// Puts off the failure to read one of several shards.
static bool defer_shard(Checkpoint *checkpoint, File *file, Error *error) {
  if (!error->blamed) error_wrap(error, "%s", file->path);
  if (!checkpoint_defer(checkpoint, (Text){0}, true, error)) return false;
  checkpoint->flaws.items[checkpoint->flaws.count - 1]->shard = file;
  return true;
}

bool checkpoint_open_shard(Checkpoint *checkpoint, File *file, bool *is_listed, Error *error) {
  size_t first = checkpoint->tensors.count;
  Probe probe;
  *is_listed = probe_head(&probe, file, error) && checkpoint_open_file(checkpoint, file, error);
  if (*is_listed) return true;
  checkpoint_keep_tensors(checkpoint, first);
  return defer_shard(checkpoint, file, error);
}

bool checkpoint_each_shard(Checkpoint *checkpoint, File *first, Text *stem, unsigned base,
                           const char *suffix, ShardReader *read, void *context, Error *error) {
  *stem = text_of(first->path);
  Text shorter = *stem;
  uint64_t count;
  if (!first->path || !text_drop(&shorter, suffix) || !path_drop_shard(&shorter, &count))
    return read(context, first, error);
  if (count == 0 || count > MAX_SHARDS)
    return fail(error, FAULT_LIMIT, "its name claims %" PRIu64 " shards; the limit is 1 to %d",
                count, MAX_SHARDS);
  *stem = shorter;
  checkpoint->n_shards = count;
  Strings paths = {0};
  for (uint64_t i = 0; i < count; i++) {
    const char *path =
        arena_printf(&checkpoint->arena, error, "%.*s-%05" PRIu64 "-of-%05" PRIu64 "%s",
                     (int)stem->size, stem->data, base + i, count, suffix);
    if (!path || !APPEND(&checkpoint->arena, paths, path, error)) return false;
  }
  shards_expect(checkpoint->snapshot, &paths, 0);
  for (size_t i = 0; i < paths.count; i++) {
    const char *path = paths.items[i];
    bool is_first = strcmp(path, first->path) == 0;
    File *file = is_first ? first : checkpoint_add_file(checkpoint, path, error);
    if (!file) return false;
    if (!read(context, file, error) && !defer_shard(checkpoint, file, error)) return false;
  }
  return true;
}
