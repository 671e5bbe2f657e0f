#include "format/tensorflow/v1.h"

#include "checkpoint.pb-c.h"
#include "container/sorted_table.h"
#include "format/tensorflow/meta_graph.h"
#include "format/tensorflow/patcher.h"
#include "format/tensorflow/tensorproto.h"

typedef struct {
  Text prefix; // NULL for a BLOB
  Tf__VersionDef versions;
} Saved;

typedef struct {
  uint64_t start, end;
} Span;

// Where the records of one table block lie. It is made when the first of them is needed.
typedef struct {
  Arena *arena;
  NameIndex keys; // to places in `spans`
  LIST(Span) spans;
} BlockIndex;

static bool note_entry(void *context, Text key, Stream *value, Error *error) {
  BlockIndex *index = context;
  if (!arena_text(index->arena, key, &key, error)) return false;
  if (!name_index_add(&index->keys, index->arena, key, index->spans.count, error)) return false;
  Span span = {value->at, value->end};
  return APPEND(index->arena, index->spans, span, error);
}

// Whoever opens two blocks in a row is likely to go on, and a block is opened by both its ends.
static void expect_next_blocks(const SortedTable *table, const TableBlock *block) {
  enum { BLOCKS_AHEAD = 16 };
  size_t place = (size_t)(block - table->blocks.items);
  if (place < 2 || !block[-1].memo) return; // the first holds the listing
  for (size_t i = place; i < min_u64(place + BLOCKS_AHEAD, table->blocks.count); i++) {
    const TableBlock *next = &table->blocks.items[i];
    file_expect(table->file, next->offset, 1);
    file_expect(table->file, add_capped(next->offset, next->size), BLOCK_TRAILER_BYTES);
  }
}

static const BlockIndex *index_block(SortedTable *table, TableBlock *block, bool verify,
                                     Error *error) {
  if (block->memo) return block->memo;
  expect_next_blocks(table, block);
  BlockIndex index = {.arena = table->arena};
  if (!table_scan(table, block, verify, note_entry, &index, error)) return NULL;
  block->memo = arena_copy(table->arena, &index, sizeof index, error);
  return block->memo;
}

static bool fail_no_record(Text key, Error *error) {
  if (key.size == 0) return malformed(error, "it is a sorted table, but not a checkpoint's");
  return fail(error, FAULT_COVERAGE, "one of its slices is listed, but has no record");
}

static bool find_record(SortedTable *table, Text key, bool verify, Stream *record, Error *error) {
  TableBlock *block = table_find(table, key);
  if (!block) return fail_no_record(key, error);
  const BlockIndex *index = index_block(table, block, verify, error);
  if (!index) return false;
  const NameEntry *entry = name_index_find(&index->keys, key);
  if (!entry) {
    fail_no_record(key, error);
    return extent_explain(block->extent, error);
  }
  Span span = index->spans.items[entry->value];
  stream_init(record, block->extent, span.start, span.end);
  return true;
}

static bool locate_slice(Tensor *tensor, Piece *piece, Error *error) {
  Buffer key = {0};
  Stream record;
  tf_slice_key(&key, tensor->name, tensor->shape.rank, piece);
  bool ok = buffer_ok(&key, error);
  ok = ok && find_record(piece->locator, buffer_text(&key), false, &record, error);
  buffer_free(&key);
  if (!ok) return false;
  if (!wire_enter(&record, SAVED_SLICES_DATA, error) ||
      !wire_enter(&record, SAVED_SLICE_TENSOR, error))
    return extent_explain(record.extent, error);
  piece->extent = record.extent;
  piece->offset = record.at;
  piece->size = stream_left(&record);
  return tensorproto_use_typed_field(tensor, piece, error) || extent_explain(record.extent, error);
}

// What one shard says of a tensor.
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

// The table of contents is the record under the empty key.
static bool find_contents(SortedTable *table, Stream *record, Error *error) {
  if (!find_record(table, TEXT(""), true, record, error)) return false;
  uint64_t first_tag;
  if (!stream_le(record, 1, &first_tag, error)) return false;
  record->at--;
  if (first_tag != BUNDLE_HEADER_FIRST_TAG) return true;
  return malformed(error, "it is the index of a V2 checkpoint, which must be named PREFIX.index, "
                          "beside its data files");
}

static bool add_mention(Contents *contents, Mention mention, Error *error) {
  Text name = bytes_text(mention.meta->name);
  if (!name_index_add(&contents->names, &contents->arena, name, contents->mentions.count, error))
    return false;
  return APPEND(&contents->arena, contents->mentions, mention, error);
}

static bool read_shard(void *context, File *file, Error *error) {
  static const LeftInFile left[] = {
      {&tf__saved_tensor_slices__descriptor, FIELD(SAVED_SLICES_DATA)}, {0}};
  Contents *contents = context;
  Checkpoint *checkpoint = contents->checkpoint;
  SortedTable *table = NEW(&checkpoint->arena, SortedTable, 1, error);
  if (!table) return false;
  Extent *whole = checkpoint_add_extent(checkpoint, whole_file(file), error);
  Probe probe;
  if (!whole || !probe_file(&probe, file, error)) return false;
  if (!table_open(table, file, &checkpoint->arena, error)) return false;

  Stream record;
  if (!find_contents(table, &record, error)) return false;
  const Tf__SavedTensorSlices *message =
      message_read(&record, &tf__saved_tensor_slices__descriptor, left, &contents->arena, error);
  if (!message) return false;
  const Tf__SavedTensorSliceMeta *meta = message->meta;
  if (!meta) return malformed(error, "it has no table of contents");
  Saved *saved = checkpoint->state;
  if (meta->versions) saved->versions = *meta->versions;
  for (size_t i = 0; i < meta->n_tensor; i++)
    if (!add_mention(contents, (Mention){meta->tensor[i], table, whole}, error)) return false;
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
  if (!tensor) return false;
  size_t n_pieces = 0;
  for (const NameEntry *entry = first; entry; entry = name_index_next(&contents->names, entry))
    n_pieces += mentions[entry->value].meta->n_slice;
  tensor->pieces = NEW(&contents->checkpoint->arena, Piece, n_pieces, error);
  if (!tensor->pieces) return false;
  for (const NameEntry *entry = first; entry; entry = name_index_next(&contents->names, entry))
    if (!add_slices(tensor, &mentions[entry->value], meta->type, error))
      return tensor_lose_pieces(tensor, error);
  return true;
}

static bool open_slices(Checkpoint *checkpoint, Extent *whole, Error *error) {
  Saved *saved = NEW(&checkpoint->arena, Saved, 1, error);
  if (!saved) return false;
  checkpoint->state = saved;
  Contents contents = {.checkpoint = checkpoint, .arena = {.limit = MAX_LISTING_BYTES / 2}};
  bool ok = checkpoint_each_shard(checkpoint, whole->file, &saved->prefix, 0, "", read_shard,
                                  &contents, error);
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

static bool is_v1_prefix(Finder *finder, Text prefix) {
  return text_contains(path_base(prefix), "ckpt") ||
         snapshot_kind(finder->snapshot, prefix, META_ENDING) == PATH_FILE;
}

static const char *first_shard(Finder *finder, Text prefix, uint64_t count, Error *error) {
  return arena_printf(finder->arena, error, "%.*s-00000-of-%05" PRIu64, (int)prefix.size,
                      prefix.data, count);
}

// TFRecord files are sharded under the same kind of name.
static bool check_is_v1(Finder *finder, Text prefix, const Strings *shards, bool *is_v1,
                        Error *error) {
  enum { MOST_PROBED = 3 };
  *is_v1 = is_v1_prefix(finder, prefix);
  for (size_t i = 0; !*is_v1 && i < min_u64(shards->count, MOST_PROBED); i++) {
    const char *shard = shards->items[i];
    bool is_regular = snapshot_status(finder->snapshot, shard).kind == PATH_FILE;
    Probe ends;
    if (probe_path(&ends, finder->snapshot, shard, error))
      *is_v1 = probe(&ends) == MATCH_CERTAIN;
    else if (error_is_fatal(error) || (error->fault == FAULT_UNREADABLE && is_regular))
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

// With no listing, the count is the one that a shard's name gives, or else a small one.
static bool guess_first_shard(Finder *finder, Text prefix, uint64_t named_count, Strings *shards,
                              Error *error) {
  enum { MOST_GUESSED = 16 };
  if (!named_count && !is_v1_prefix(finder, prefix)) return true;
  uint64_t last = named_count ? named_count : MOST_GUESSED;
  for (uint64_t count = max_u64(named_count, 1); count <= last; count++) {
    const char *first = first_shard(finder, prefix, count, error);
    if (!first) return false;
    if (snapshot_status(finder->snapshot, first).kind == PATH_FILE)
      return APPEND(finder->arena, *shards, first, error);
  }
  return true;
}

static bool find_shards(Finder *finder, Text prefix, uint64_t named_count, Strings *shards,
                        Error *error) {
  if (!snapshot_can_list(prefix))
    return guess_first_shard(finder, prefix, named_count, shards, error);
  return snapshot_list_shards(finder->snapshot, prefix, finder->arena, shards, error);
}

static bool are_all_of_count(const Strings *shards, uint64_t count) {
  for (size_t i = 0; i < shards->count; i++)
    if (shard_count(shards->items[i]) != count) return false;
  return true;
}

// Whether the prefix, given as a source, is sure to lead to its shards and not to another save.
static bool prefix_leads_to_shards(Finder *finder, Text prefix) {
  if (!snapshot_can_list(prefix)) return false;
  if (snapshot_kind(finder->snapshot, prefix, "") != PATH_ABSENT) return false;
  return snapshot_kind(finder->snapshot, prefix, INDEX_ENDING) == PATH_ABSENT;
}

// `named_count` is the number of shards that the path names, or 0 if it is not a shard's.
static bool claim_shards(Finder *finder, Text path, Text prefix, uint64_t named_count,
                         Location *location, Error *error) {
  Strings shards = {0};
  if (!find_shards(finder, prefix, named_count, &shards, error)) return false;
  if (shards.count == 0) return true;
  bool is_v1;
  if (!check_is_v1(finder, prefix, &shards, &is_v1, error)) return false;
  if (!is_v1) return true;

  // Saves with other numbers of shards may share the prefix.
  uint64_t count = named_count ? named_count : shard_count(shards.items[0]);
  bool is_only_set = are_all_of_count(&shards, count);
  if (!named_count && !is_only_set)
    return misuse(error, "%s: it is the prefix of several sets of shards; name one shard",
                  shown(path).text);

  const char *first = first_shard(finder, prefix, count, error);
  if (!first) return false;
  *location = (Location){first, first, &tf_v1_format};
  if (is_only_set && prefix_leads_to_shards(finder, prefix))
    location->name = path_with(finder->arena, prefix, "", error);
  return location->name;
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
  const Saved *saved = checkpoint->state;
  return tf_add_variables(checkpoint, saved->prefix, error);
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const Saved *saved = checkpoint->state;
  return tf_put_versions(object, &saved->versions, error);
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
    .patcher = &tf_v1_patcher,
};
