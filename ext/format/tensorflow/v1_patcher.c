// Each shard is copied record by record, and those of replaced slices are encoded anew.
#include "checkpoint.pb-c.h"
#include "container/sorted_table.h"
#include "format/tensorflow/patcher.h"
#include "format/tensorflow/types.h"
#include "format/tensorflow/v1.h"
#include "read/content.h"

typedef struct {
  Text name;
  Tensor *values;
  Piece place;
} NewSlice;

typedef struct {
  NameIndex keys;    // from those of the old records to places in `slices`
  NameIndex resized; // from the tensors' names to the same
  LIST(NewSlice) slices;
} Changes;

typedef struct {
  Checkpoint *holder;
  const Changes *changes;
  TableWriter table;
} ShardCopy;

static bool resize_in_contents(const Changes *changes, Tf__SavedTensorSliceMeta *contents,
                               Arena *arena, Error *error) {
  for (size_t i = 0; contents && i < contents->n_tensor; i++) {
    Tf__SavedSliceMeta *meta = contents->tensor[i];
    const NameEntry *found = name_index_find(&changes->resized, bytes_text(meta->name));
    if (!found || meta->n_slice == 0) continue;
    const NewSlice *slice = &changes->slices.items[found->value];
    meta->shape = tf_shape_message(arena, slice->values->shape, error);
    meta->slice[0] = tf_slice_message(arena, slice->values->shape.rank, &slice->place, error);
    if (!meta->shape || !meta->slice[0]) return false;
  }
  return true;
}

static bool write_resized_contents(ShardCopy *copy, Stream *value, Error *error) {
  Arena arena = message_arena();
  Buffer bytes = {0};
  Tf__SavedTensorSlices *record =
      message_read(value, &tf__saved_tensor_slices__descriptor, NULL, &arena, error);
  bool ok = record && resize_in_contents(copy->changes, record->meta, &arena, error);
  if (ok) message_pack(&bytes, record);
  ok = ok && buffer_ok(&bytes, error) &&
       table_add_entry(&copy->table, TEXT(""), buffer_text(&bytes), error);
  buffer_free(&bytes);
  arena_free(&arena);
  return ok;
}

static bool copy_record(ShardCopy *copy, Text key, Stream *value, Error *error) {
  uint64_t size = stream_left(value);
  if (!table_start_entry(&copy->table, key, size, error)) return false;
  if (size < MIB) return stream_pour(value, size, table_write, &copy->table, error);
  Tensor *bytes = bytes_as_tensor(copy->holder, (Text){0}, value->extent, value->at, size, error);
  return bytes && tensor_stream(bytes, table_write, &copy->table, error);
}

static bool copy_entry(void *context, Text key, Stream *value, Error *error) {
  ShardCopy *copy = context;
  const NameEntry *found = name_index_find(&copy->changes->keys, key);
  if (found) {
    const NewSlice *slice = &copy->changes->slices.items[found->value];
    return v1_write_slice(&copy->table, slice->name, slice->values, &slice->place, error);
  }
  if (key.size) return copy_record(copy, key, value, error);
  bool ok = copy->changes->resized.entries.count ? write_resized_contents(copy, value, error)
                                                 : copy_record(copy, key, value, error);
  // The table of contents gets a block of its own, so that listing verifies no values.
  return ok && table_end_block(&copy->table, error);
}

static bool write_shard(const PatchJob *job, const PatchFile *file, Output *output, Error *error) {
  ShardCopy copy = {job->holder, file->state, .table.output = output};
  bool ok = table_each_entry(file->source, &job->holder->arena, copy_entry, &copy, error) &&
            table_finish(&copy.table, error);
  table_writer_free(&copy.table);
  return ok;
}

static bool add_change(PatchJob *job, Changes *changes, const Placement *placement, Error *error) {
  Arena *arena = &job->holder->arena;
  const Tensor *old = placement->old;
  NewSlice slice = {old->name, patch_piece_values(job, placement, error),
                    .place.region = placement->piece->region};
  if (!slice.values) return false;
  size_t place = changes->slices.count;
  if (placement_is_resized(placement)) {
    slice.place.region = (Region){.dims = slice.values->shape.dims, .whole_axes = UINT64_MAX};
    if (!name_index_add(&changes->resized, arena, old->name, place, error)) return false;
  }
  Text key;
  return tf_keep_slice_key(arena, old, placement->piece, &key, error) &&
         name_index_add(&changes->keys, arena, key, place, error) &&
         APPEND(arena, changes->slices, slice, error);
}

static bool plan(PatchJob *job, PatchFile *file, Error *error) {
  if (text_ends(text_of(file->source->path), META_ENDING) && file->placements.count == 0)
    return patch_plan_in_place(job, file, error);
  Changes *changes = NEW(&job->holder->arena, Changes, 1, error);
  if (!changes) return false;
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    if (placement->replacement && !add_change(job, changes, placement, error)) return false;
  }
  file->state = changes;
  file->write = write_shard;
  return true;
}

const Patcher tf_v1_patcher = {
    .plan = plan,
    .shape_problem = tf_shape_problem,
    .companion = META_ENDING,
};
