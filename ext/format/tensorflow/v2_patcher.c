// Each shard keeps its tensors in their order, and the index then says where they have gone.
#include <stdlib.h>

#include "container/sorted_table.h"
#include "format/tensorflow/patcher.h"
#include "format/tensorflow/trackable.h"
#include "format/tensorflow/v2.h"
#include "read/content.h"

// What has become of an entry.
typedef struct {
  uint64_t offset, size;
  const Tensor *values; // NULL if they are the old ones
  RunningSum sum;
} Outcome;

typedef struct {
  NameIndex keys; // to places in `outcomes`
  LIST(Outcome *) outcomes;
} Entries;

const char *tf_shape_problem(const Tensor *old) {
  const Variable *variable = old->variable;
  if (variable && !variable->node && old->owner->records_variables)
    return "its .meta declares its shape";
  return old->n_pieces > 1 ? "it is stored in slices" : NULL;
}

static Outcome *add_outcome(PatchJob *job, const Placement *placement, Error *error) {
  Arena *arena = &job->holder->arena;
  Entries *entries = job->state;
  const Tensor *old = placement->old;
  Text key = old->name;
  if (placement->piece->is_slice && !tf_keep_slice_key(arena, old, placement->piece, &key, error))
    return NULL;
  Outcome *outcome = NEW(arena, Outcome, 1, error);
  if (!outcome || !name_index_add(&entries->keys, arena, key, entries->outcomes.count, error))
    return NULL;
  outcome->sum.kind = CHECKSUM_CRC32C;
  return APPEND(arena, entries->outcomes, outcome, error) ? outcome : NULL;
}

// A bundle's strings are framed, so they are put together in memory first.
static Tensor *frame_strings(PatchJob *job, Tensor *strings, uint32_t *sum, Error *error) {
  Checkpoint *holder = job->holder;
  Buffer framed = {0};
  Text bytes;
  bool ok = bundle_frame_strings(strings, buffer_sink, &framed, sum, error) &&
            arena_text(&holder->arena, buffer_text(&framed), &bytes, error);
  buffer_free(&framed);
  File *file = ok ? checkpoint_add_memory(holder, NULL, bytes, error) : NULL;
  Extent *whole = file ? checkpoint_add_extent(holder, whole_file(file), error) : NULL;
  return whole ? bytes_as_tensor(holder, strings->name, whole, 0, whole->size, error) : NULL;
}

static bool add_new(PatchJob *job, Splice *splice, const Placement *placement, Outcome *outcome,
                    Error *error) {
  const Piece *piece = placement->piece;
  if (piece->is_slice && placement_is_resized(placement))
    return refuse_replacing(placement->old, "it is stored in slices of its old shape", error);
  if (placement->old->dtype != DTYPE(STRING) || piece->encoding.is_big_endian) {
    Edit edit;
    if (!patch_edit(job, placement, &edit, error)) return false;
    outcome->values = edit.values;
    return splice_add_tensor(splice, edit.values, &outcome->sum, error);
  }
  Tensor *strings = patch_piece_values(job, placement, error);
  Tensor *framed = strings ? frame_strings(job, strings, &outcome->sum.value, error) : NULL;
  outcome->values = strings;
  return framed && splice_add_tensor(splice, framed, NULL, error);
}

static bool add_old(PatchJob *job, Splice *splice, const Placement *placement, Error *error) {
  Piece *piece = placement->piece;
  // This works out the checksum of strings, and checks that of variants.
  if (piece->locate && !tensor_prepare(placement->old, error)) return false;
  Tensor *bytes =
      bytes_as_tensor(job->holder, placement->old->name, piece->extent, 0, piece->size, error);
  return bytes && splice_add_tensor(splice, bytes, NULL, error);
}

static int compare_placements(const void *first, const void *second) {
  const Extent *a = ((const Placement *)first)->piece->extent;
  const Extent *b = ((const Placement *)second)->piece->extent;
  if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
  return (a->size > b->size) - (a->size < b->size);
}

static bool plan_shard(PatchJob *job, PatchFile *file, Error *error) {
  Splice *splice = &file->splice;
  qsort(file->placements.items, file->placements.count, sizeof(Placement), compare_placements);
  uint64_t copied = 0;
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    const Extent *extent = placement->piece->extent;
    uint64_t start = extent->size ? extent->offset : max_u64(extent->offset, copied);
    if (!splice_add_stored(splice, file->source, copied, start, error)) return false;
    copied = start + extent->size;
    Outcome *outcome = add_outcome(job, placement, error);
    if (!outcome) return false;
    outcome->offset = splice->size;
    bool ok = placement->replacement ? add_new(job, splice, placement, outcome, error)
                                     : add_old(job, splice, placement, error);
    if (!ok) return false;
    outcome->size = splice->size - outcome->offset;
  }
  return splice_add_stored(splice, file->source, copied, file->source->size, error);
}

typedef struct {
  const Entries *entries;
  TableWriter table;
  Buffer bytes;
} IndexCopy;

// An alias is not listed, and shares its original's bytes.
static const Outcome *find_outcome(const Entries *entries, Text key) {
  const NameEntry *found = name_index_find(&entries->keys, key);
  if (!found && text_drop(&key, VALUE_KEY_ENDING)) found = name_index_find(&entries->keys, key);
  return found ? entries->outcomes.items[found->value] : NULL;
}

static bool update_entry(Buffer *bytes, const Outcome *outcome, Arena *arena, Error *error) {
  Tf__BundleEntryProto *entry =
      message_unpack(buffer_text(bytes), &tf__bundle_entry_proto__descriptor, arena, error);
  if (!entry) return false;
  entry->offset = (int64_t)outcome->offset;
  entry->size = (int64_t)outcome->size;
  if (outcome->values) {
    entry->crc32c = crc_mask(outcome->sum.value);
    entry->shape = tf_shape_message(arena, outcome->values->shape, error);
    if (!entry->shape) return false;
  }
  bytes->size = 0;
  message_pack(bytes, entry);
  return buffer_ok(bytes, error);
}

static bool copy_entry(void *context, Text key, Stream *value, Error *error) {
  IndexCopy *copy = context;
  copy->bytes.size = 0;
  if (!stream_append(value, stream_left(value), &copy->bytes, error)) return false;
  const Outcome *outcome = find_outcome(copy->entries, key);
  Arena arena = message_arena();
  bool ok = !outcome || update_entry(&copy->bytes, outcome, &arena, error);
  arena_free(&arena);
  return ok && table_add_entry(&copy->table, key, buffer_text(&copy->bytes), error);
}

static bool write_index(const PatchJob *job, const PatchFile *file, Output *output, Error *error) {
  IndexCopy copy = {job->state, .table.output = output};
  bool ok = table_each_entry(file->source, &job->holder->arena, copy_entry, &copy, error) &&
            table_finish(&copy.table, error);
  table_writer_free(&copy.table);
  buffer_free(&copy.bytes);
  return ok;
}

// A SavedModel with no variables lists the constants of its graph.
static bool plan_graph(PatchJob *job, PatchFile *file, Error *error) {
  for (size_t i = 0; i < file->placements.count; i++)
    if (file->placements.items[i].replacement)
      return refuse_replacing(file->placements.items[i].old, "it is a constant of the graph",
                              error);
  return patch_plan_in_place(job, file, error);
}

static bool plan(PatchJob *job, PatchFile *file, Error *error) {
  if (!job->state) job->state = NEW(&job->holder->arena, Entries, 1, error);
  if (!job->state) return false;
  Text path = text_of(file->source->path);
  uint64_t n_shards;
  if (text_ends(path, INDEX_ENDING)) {
    file->write = write_index;
    return true;
  }
  bool holds_entries = file->placements.count && path_drop_shard(&path, &n_shards);
  return holds_entries ? plan_shard(job, file, error) : plan_graph(job, file, error);
}

static const char *is_declared(const Tensor *old) {
  (void)old;
  return "the SavedModel's graph declares its shape";
}

const Patcher tf_v2_patcher = {
    .plan = plan,
    .shape_problem = tf_shape_problem,
    .companion = META_ENDING,
};

// The fingerprint holds a hash of the index, and TensorFlow loads a model that has none.
const Patcher savedmodel_patcher = {
    .plan = plan,
    .shape_problem = is_declared,
    .kept = (const char *const[]){"assets", "assets.extra", "debug", NULL},
    .stale = (const char *const[]){"fingerprint.pb", NULL},
};
