#include "format/tensorflow/v1.h"

#include "checkpoint.pb-c.h"
#include "container/sorted_table.h"
#include "format/tensorflow/meta_graph.h"
#include "format/tensorflow/tensorproto.h"

typedef struct {
  Text prefix; // NULL for a BLOB
  Tf__VersionDef versions;
} Saved;

// Where the values of one table block lie. It is made when the first of them is needed.
typedef struct {
  Arena *arena;
  NameIndex keys;
  LIST(uint64_t) bounds; // a start and an end for each
} BlockIndex;

static bool note_entry(void *context, Text key, Stream *value, Error *error) {
  BlockIndex *index = context;
  return arena_text(index->arena, key, &key, error) &&
         name_index_add(&index->keys, index->arena, key, index->bounds.count, error) &&
         APPEND(index->arena, index->bounds, value->at, error) &&
         APPEND(index->arena, index->bounds, value->end, error);
}

static bool find_record(SortedTable *table, Text key, bool verify, Stream *record, Error *error) {
  TableBlock *block = table_find(table, key);
  if (block && !block->memo) {
    BlockIndex index = {.arena = table->arena};
    if (!table_scan(table, block, verify, note_entry, &index, error) ||
        !(block->memo = arena_copy(table->arena, &index, sizeof index, error)))
      return false;
  }
  const BlockIndex *index = block ? block->memo : NULL;
  const NameEntry *entry = index ? name_index_find(&index->keys, key) : NULL;
  if (entry) {
    stream_init(record, block->extent, index->bounds.items[entry->value],
                index->bounds.items[entry->value + 1]);
    return true;
  }
  if (key.size)
    error_set(error, FAULT_COVERAGE, "one of its slices is listed, but has no record");
  else
    error_set(error, FAULT_MALFORMED, "it is a sorted table, but not a checkpoint's");
  return block && extent_explain(block->extent, error);
}

static bool locate_slice(Tensor *tensor, Piece *piece, Error *error) {
  Buffer key = {0};
  Stream record;
  tf_slice_key(&key, tensor->name, tensor->shape.rank, piece);
  bool found = buffer_ok(&key, error) &&
               find_record(piece->locator, buffer_text(&key), false, &record, error);
  buffer_free(&key);
  if (!found) return false;
  // SavedTensorSlices.data, then SavedSlice.data.
  if (!wire_enter(&record, 2, error) || !wire_enter(&record, 3, error))
    return extent_explain(record.extent, error);
  piece->extent = record.extent;
  piece->offset = record.at;
  piece->size = stream_left(&record);
  return tensorproto_use_typed_field(tensor, piece, error) || extent_explain(record.extent, error);
}

typedef struct {
  const Tf__SavedSliceMeta *meta;
  SortedTable *table;
  Extent *whole; // the table's file
} Mention;

// A tensor's slices may lie in several shards, each of which lists only its own.
typedef struct {
  Checkpoint *checkpoint;
  Arena arena;
  NameIndex names;
  LIST(Mention) mentions;
} Contents;

static bool read_shard(void *context, File *file, Error *error) {
  Contents *contents = context;
  static const LeftInFile left[] = {{&tf__saved_tensor_slices__descriptor, FIELD(2)}, {0}};
  Checkpoint *checkpoint = contents->checkpoint;
  SortedTable *table = NEW(&checkpoint->arena, SortedTable, 1, error);
  Probe probe;
  Stream record;
  uint64_t tag;
  Extent *whole = checkpoint_add_extent(checkpoint, whole_file(file), error);
  if (!table || !whole || !probe_file(&probe, file, error) ||
      !table_open(table, file, &checkpoint->arena, error) ||
      !find_record(table, TEXT(""), true, &record, error) || !stream_le(&record, 1, &tag, error))
    return false;
  if (tag == 0x08)
    return malformed(error, "it is the index of a V2 checkpoint, which must be named PREFIX.index, "
                            "beside its data files");
  record.at--;
  const Tf__SavedTensorSlices *saved =
      message_read(&record, &tf__saved_tensor_slices__descriptor, left, &contents->arena, error);
  if (!saved) return false;
  if (!saved->meta) return malformed(error, "it has no table of contents");
  if (saved->meta->versions) ((Saved *)checkpoint->state)->versions = *saved->meta->versions;
  for (size_t i = 0; i < saved->meta->n_tensor; i++) {
    Mention mention = {saved->meta->tensor[i], table, whole};
    if (!name_index_add(&contents->names, &contents->arena, bytes_text(mention.meta->name),
                        contents->mentions.count, error) ||
        !APPEND(&contents->arena, contents->mentions, mention, error))
      return false;
  }
  return true;
}

static bool add_slices(Tensor *tensor, const Mention *mention, int dtype, Error *error) {
  Numbers dims;
  if (!tf_shape(mention->meta->shape, &dims, error)) return false;
  if ((int)mention->meta->type != dtype || !shape_equal(numbers_shape(&dims), tensor->shape))
    return fail(error, FAULT_MIXED_SAVES, "its shards disagree about its dtype or shape");
  for (size_t i = 0; i < mention->meta->n_slice; i++) {
    Piece *piece = &tensor->pieces[tensor->n_pieces++];
    piece->locate = locate_slice;
    piece->locator = mention->table;
    piece->extent = mention->whole; // until it is located
    if (!tf_place_piece(tensor, piece, mention->meta->slice[i], error)) return false;
  }
  return true;
}

static bool add_tensor(Contents *contents, const NameEntry *first, Error *error) {
  const Mention *mentions = contents->mentions.items;
  const Tf__SavedSliceMeta *meta = mentions[first->value].meta;
  Tensor *tensor = tf_add_tensor(contents->checkpoint, first->name, meta->type, meta->shape, error);
  size_t n_pieces = 0;
  for (const NameEntry *entry = first; entry; entry = name_index_next(&contents->names, entry))
    n_pieces += mentions[entry->value].meta->n_slice;
  if (!tensor || !(tensor->pieces = NEW(&contents->checkpoint->arena, Piece, n_pieces, error)))
    return false;
  for (const NameEntry *entry = first; entry; entry = name_index_next(&contents->names, entry))
    if (!add_slices(tensor, &mentions[entry->value], meta->type, error))
      return tensor_lose_pieces(tensor, error);
  return true;
}

static bool open_slices(Checkpoint *checkpoint, Extent *whole, Error *error) {
  File *file = whole->file;
  Saved *saved = checkpoint->state = NEW(&checkpoint->arena, Saved, 1, error);
  if (!saved) return false;
  Contents contents = {.checkpoint = checkpoint, .arena = {.limit = MAX_LISTING_BYTES / 2}};
  bool ok =
      checkpoint_each_shard(checkpoint, file, &saved->prefix, 0, "", read_shard, &contents, error);
  for (size_t i = 0; ok && i < contents.mentions.count; i++) {
    const NameEntry *first =
        name_index_find(&contents.names, bytes_text(contents.mentions.items[i].meta->name));
    if (first->value == i) ok = add_tensor(&contents, first, error);
  }
  arena_free(&contents.arena);
  return ok;
}

static Match probe(const Probe *probe) {
  return text_is(probe->tail, TABLE_MAGIC) ? MATCH_CERTAIN : MATCH_NO;
}

// TFRecord files are sharded under the same kind of name.
static bool check_is_v1(Finder *finder, Text prefix, const Strings *shards, bool *is_v1,
                        Error *error) {
  enum { MOST_PROBED = 3 };
  *is_v1 = text_contains(path_base(prefix), "ckpt") ||
           snapshot_kind(finder->snapshot, prefix, META_ENDING) == PATH_FILE;
  for (size_t i = 0; !*is_v1 && i < min_u64(shards->count, MOST_PROBED); i++) {
    File file;
    Probe ends;
    file_init(&file, finder->snapshot, shards->items[i]);
    bool is_probed = probe_file(&ends, &file, error);
    file_close(&file);
    if (is_probed)
      *is_v1 = probe(&ends) == MATCH_CERTAIN;
    else if (error_is_fatal(error) || (error->fault == FAULT_UNREADABLE && file_is_regular(&file)))
      return false;
  }
  return true;
}

static uint64_t shard_count(const char *path) {
  Text rest = text_of(path);
  uint64_t count = 0;
  path_drop_shard(&rest, &count);
  return count;
}

// `named_count` is the number of shards that the path names, or 0 if it is not a shard's.
static bool claim_shards(Finder *finder, Text path, Text prefix, uint64_t named_count,
                         Location *location, Error *error) {
  Strings shards = {0};
  if (!snapshot_list_shards(finder->snapshot, prefix, finder->arena, &shards, error)) return false;
  if (shards.count == 0) return true;
  bool is_v1;
  if (!check_is_v1(finder, prefix, &shards, &is_v1, error)) return false;
  if (!is_v1) return true;

  uint64_t count = named_count ? named_count : shard_count(shards.items[0]);
  bool is_one_set = true;
  for (size_t i = 0; i < shards.count; i++) is_one_set &= shard_count(shards.items[i]) == count;
  if (!named_count && !is_one_set)
    return misuse(error, "%s: it is the prefix of several sets of shards; name one shard",
                  shown(path).text);

  const char *first = arena_printf(finder->arena, error, "%.*s-00000-of-%05" PRIu64,
                                   (int)prefix.size, prefix.data, count);
  if (!first) return false;
  bool is_ambiguous = !is_one_set || snapshot_kind(finder->snapshot, prefix, "") != PATH_ABSENT ||
                      snapshot_kind(finder->snapshot, prefix, INDEX_ENDING) != PATH_ABSENT;
  const char *name = is_ambiguous ? first : path_with(finder->arena, prefix, "", error);
  *location = (Location){name, first, &tf_v1_format};
  return name;
}

static bool claim(Finder *finder, Text path, Location *location, Error *error) {
  Text prefix = path;
  bool is_meta = text_drop(&prefix, META_ENDING);
  uint64_t n_shards = 0;
  if (path_drop_shard(&prefix, &n_shards))
    return claim_shards(finder, path, prefix, n_shards, location, error);

  PathKind at_prefix = snapshot_kind(finder->snapshot, prefix, "");
  // A graph stands for the file that it is named after, whose content decides the format.
  if (is_meta && at_prefix == PATH_FILE) {
    const char *file = path_with(finder->arena, prefix, "", error);
    *location = (Location){.name = file, .path = file};
    return file;
  }
  if (!is_meta && at_prefix != PATH_ABSENT) return true;
  return claim_shards(finder, path, prefix, 0, location, error);
}

static bool add_variables(Checkpoint *checkpoint, Error *error) {
  return tf_add_variables(checkpoint, ((const Saved *)checkpoint->state)->prefix, error);
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  return tf_put_versions(object, &((const Saved *)checkpoint->state)->versions, error);
}

const Format tf_v1_format = {
    .name = "tf-v1",
    .suffixes = (const char *const[]){".ckpt", NULL},
    .suffix_takes_step = true,
    .claim = claim,
    .probe = probe,
    .open = open_slices,
    .add_variables = add_variables,
    .add_metadata = add_metadata,
    .writer = &tf_v1_writer,
};
