#include "model/format.h"

bool probe_file(Probe *probe, File *file, Error *error) {
  size_t head_size = min_u64(file->size, sizeof probe->head_bytes);
  size_t tail_size = min_u64(file->size, sizeof probe->tail_bytes);
  probe->file = file;
  probe->head = (Text){probe->head_bytes, head_size};
  probe->tail = (Text){probe->tail_bytes, tail_size};
  if (!file_read(file, 0, head_size, probe->head_bytes, error)) return false;
  if (!file_read(file, file->size - tail_size, tail_size, probe->tail_bytes, error)) return false;
  if (file->size == 0)
    error_set(error, FAULT_TRUNCATED, "it is empty: 0 bytes");
  else if (refuse_placeholder(probe->head, error))
    return true;
  return fail_within(error, "%s", file_label(file));
}

bool checkpoint_open_file(Checkpoint *checkpoint, File *file, Error *error) {
  Extent *whole = checkpoint_add_extent(checkpoint, whole_file(file), error);
  return whole && checkpoint->format->open(checkpoint, whole, error);
}

bool checkpoint_defer_shard(Checkpoint *checkpoint, File *file, Error *error) {
  if (!error->blamed) error_wrap(error, "%s", file->path);
  if (!checkpoint_defer(checkpoint, (Text){0}, true, error)) return false;
  checkpoint->flaws.items[checkpoint->flaws.count - 1]->shard = file;
  return true;
}

bool checkpoint_open_shard(Checkpoint *checkpoint, File *file, bool *is_listed, Error *error) {
  size_t first = checkpoint->tensors.count;
  Probe probe;
  *is_listed = probe_file(&probe, file, error) && checkpoint_open_file(checkpoint, file, error);
  if (*is_listed) return true;
  checkpoint_keep_tensors(checkpoint, first);
  return checkpoint_defer_shard(checkpoint, file, error);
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
  for (uint64_t i = 0; i < count; i++) {
    const char *path =
        arena_printf(&checkpoint->arena, error, "%.*s-%05" PRIu64 "-of-%05" PRIu64 "%s",
                     (int)stem->size, stem->data, base + i, count, suffix);
    if (!path) return false;
    bool is_first = strcmp(path, first->path) == 0;
    File *file = is_first ? first : checkpoint_add_file(checkpoint, path, error);
    if (!file) return false;
    if (!read(context, file, error) && !checkpoint_defer_shard(checkpoint, file, error))
      return false;
  }
  return true;
}
