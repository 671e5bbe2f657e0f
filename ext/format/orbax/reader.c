// An Orbax checkpoint is a folder with a store of zarr arrays, and a record of the tree whose
// leaves they are. The store says what is listed, and the record what must not be missing.
#include "format/flax/roles.h"
#include "format/flax/tree.h"
#include "format/flax/values.h"
#include "format/orbax/folder.h"
#include "format/orbax/records.h"
#include "format/orbax/zarr.h"

// The files that `metadata` is made from. Each may be NULL.
typedef struct {
  File *tree_record, *save_record, *strings;
  Extent *packed_tree;
} Records;

typedef struct {
  Checkpoint *checkpoint;
  File *main_file;
  Text folder;
  Arena scratch;
  Records *records;
  Leaves leaves;
  bool uses_ocdbt, stores_every_chunk;
} Reader;

static bool has_file(const Reader *reader, Text folder, const char *slash_and_name) {
  return snapshot_kind(reader->checkpoint->snapshot, folder, slash_and_name) == PATH_FILE;
}

static File *add_file(Reader *reader, Text folder, Text name, Error *error) {
  const char *path = path_join(&reader->scratch, folder, name, error);
  if (!path) return NULL;
  if (strcmp(path, reader->main_file->path) == 0) return reader->main_file;
  return checkpoint_add_file(reader->checkpoint, path, error);
}

// Leaves `file` alone if there is none.
static bool add_if_present(Reader *reader, Text folder, const char *slash_and_name, File **file,
                           Error *error) {
  if (!has_file(reader, folder, slash_and_name)) return true;
  *file = add_file(reader, folder, text_of(slash_and_name + 1), error);
  return *file;
}

static bool is_true(const Json *value) { return json_is(value, JSON_BOOLEAN) && value->boolean; }

static bool read_tree_record(Reader *reader, Error *error) {
  File **file = &reader->records->tree_record;
  if (!add_if_present(reader, reader->folder, "/" TREE_RECORD, file, error)) return false;
  if (!*file) return true;
  Arena parsed = {0};
  const Json *record = record_parse(*file, &parsed, error);
  reader->uses_ocdbt = is_true(json_get(record, "use_ocdbt"));
  reader->stores_every_chunk = is_true(json_get(record, "store_array_data_equal_to_fill_value"));
  bool ok = record && record_list_leaves(record, &reader->scratch, &reader->leaves, error);
  arena_free(&parsed);
  return ok;
}

static bool note_unfinished(Reader *reader, const char *evidence, Error *error) {
  reader->stores_every_chunk = true;
  error_set(error, FAULT_TRUNCATED, "%s: its save never finished: %s", reader->checkpoint->name,
            evidence);
  return checkpoint_defer(reader->checkpoint, (Text){0}, false, error);
}

// Other handlers may write nothing at all.
static bool handles_trees(const Json *handler) {
  Text name = json_text(handler);
  return text_ends(name, ".StandardCheckpointHandler") ||
         text_ends(name, "PyTreeCheckpointHandler") || text_ends(name, ".PyTreeHandler");
}

// The record of a save of several items names each, as a folder beside this one.
static bool check_other_items(Reader *reader, const Json *record, Text save, Error *error) {
  const Json *items = json_get(record, "item_handlers");
  if (!json_is(items, JSON_OBJECT)) return true;
  for (const Json *item = json_first(items); item; item = item->next) {
    if (!handles_trees(item) || !path_stays_inside(item->key)) continue;
    const char *path = path_join(&reader->scratch, save, item->key, error);
    if (!path) return false;
    if (snapshot_status(reader->checkpoint->snapshot, path).kind != PATH_ABSENT) continue;
    error_set(error, FAULT_MISSING_SHARD, "%s: the item '%s' that was saved with it is missing",
              reader->checkpoint->name, shown(item->key).text);
    return checkpoint_defer(reader->checkpoint, (Text){0}, false, error);
  }
  return true;
}

// The record of a save of several items is in the folder that holds them.
static bool check_is_finished(Reader *reader, Error *error) {
  Text folder = reader->folder, parent = path_folder(folder);
  Text save = has_file(reader, folder, "/" SAVE_RECORD) ? folder : parent;
  File **file = &reader->records->save_record;
  if (!add_if_present(reader, save, "/" SAVE_RECORD, file, error)) return false;
  // A folder that has been copied may have any name, but then it has the record too.
  if (!*file) {
    bool is_temporary = text_contains(path_base(folder), UNFINISHED_MARK) ||
                        text_contains(path_base(parent), UNFINISHED_MARK);
    return !is_temporary || note_unfinished(reader, "it still has its temporary name", error);
  }
  const Json *record = record_parse(*file, &reader->scratch, error);
  if (!record) {
    if (error->fault == FAULT_UNREADABLE) return false;
    *file = NULL;
    return checkpoint_defer(reader->checkpoint, (Text){0}, false, error);
  }
  bool is_committed = !json_is(json_get(record, "commit_timestamp_nsecs"), JSON_NULL) ||
                      has_file(reader, save, "/commit_success.txt");
  if (!is_committed) return note_unfinished(reader, SAVE_RECORD " has no time of commit", error);
  return check_other_items(reader, record, save, error);
}

static bool expect_placeholder(void *context, Text name, Text target, Error *error) {
  (void)name;
  Reader *reader = context;
  // With the record, a placeholder may stand for a string, or for a type of the user's own.
  if (reader->records->tree_record) return true;
  Leaf leaf = {0};
  return arena_text(&reader->scratch, target, &leaf.name, error) &&
         APPEND(&reader->scratch, reader->leaves, leaf, error);
}

static bool list_packed_tree(Reader *reader, Error *error) {
  File *file = NULL;
  if (!add_if_present(reader, reader->folder, "/" PACKED_TREE, &file, error)) return false;
  if (!file) return true;
  Extent *whole = checkpoint_add_extent(reader->checkpoint, whole_file(file), error);
  if (!whole) return false;
  reader->records->packed_tree = whole;
  Probe probe;
  FlaxListing listing = {expect_placeholder, .context = reader};
  if (!probe_file(&probe, file, error)) return false;
  if (flax_list_tree(reader->checkpoint, whole, &listing, error)) return true;
  return !error->blamed && fail_within(error, "%s", file_label(file));
}

static bool list_store(Reader *reader, KeyStore *store, Error *error) {
  Snapshot *snapshot = reader->checkpoint->snapshot;
  bool has_manifest = has_file(reader, reader->folder, "/" OCDBT_MANIFEST);
  bool has_process = snapshot_kind(snapshot, reader->folder, "/" FIRST_PROCESS) == PATH_FOLDER;
  // A tree of nothing but strings has no store.
  bool needs_manifest = has_process || (reader->uses_ocdbt && reader->leaves.count);
  if (!has_manifest && needs_manifest)
    return fail(error, FAULT_MISSING_SHARD,
                "its " OCDBT_MANIFEST " is missing, as when a save never finished");
  if (!has_manifest) return store_list_files(store, error);
  File *manifest = add_file(reader, reader->folder, TEXT(OCDBT_MANIFEST), error);
  return manifest && store_list_tree(store, manifest, error);
}

// Without the record, the placeholder of a string is like that of an array.
static bool check_leaves(Reader *reader, const KeyStore *store, Error *error) {
  const Records *records = reader->records;
  const Json *strings = NULL;
  if (records->strings && !records->tree_record) {
    strings = record_parse(records->strings, &reader->scratch, error);
    if (!strings) return false;
  }
  for (size_t i = 0; i < reader->leaves.count; i++) {
    Leaf leaf = reader->leaves.items[i];
    bool is_present = records->packed_tree;
    if (!leaf.is_packed && !zarr_has_array(store, leaf.name, &is_present, error)) return false;
    if (is_present || json_get_at(strings, leaf.name)) continue;
    error_set(error, FAULT_MISSING_SHARD, "it is a leaf of the tree, but %s is missing",
              leaf.is_packed ? "the file '" PACKED_TREE "' that holds it" : "its array");
    error_blame(error, reader->checkpoint->name, leaf.name);
    if (!checkpoint_defer(reader->checkpoint, leaf.name, true, error)) return false;
  }
  return true;
}

// Only a lone array is ever saved without a tree.
static bool check_has_tree(Reader *reader, Error *error) {
  Checkpoint *checkpoint = reader->checkpoint;
  if (reader->records->tree_record || reader->records->packed_tree) return true;
  if (checkpoint->tensors.count == 1 && text_is(checkpoint->tensors.items[0]->name, "checkpoint"))
    return true;
  error_set(error, FAULT_MISSING_SHARD, "%s: its " TREE_RECORD " is missing", checkpoint->name);
  return checkpoint_defer(checkpoint, (Text){0}, false, error);
}

static bool read_folder(Reader *reader, Error *error) {
  Checkpoint *checkpoint = reader->checkpoint;
  if (!read_tree_record(reader, error) || !check_is_finished(reader, error)) return false;
  if (!list_packed_tree(reader, error)) return false;
  if (!add_if_present(reader, reader->folder, "/" STRINGS_RECORD, &reader->records->strings, error))
    return false;
  KeyStore store = {checkpoint, reader->folder, .scratch = &reader->scratch};
  if (!list_store(reader, &store, error)) return false;
  checkpoint->n_shards = max_u64(store.n_files, 1);
  if (!zarr_add_arrays(&store, !reader->stores_every_chunk, error)) return false;
  return check_leaves(reader, &store, error) && check_has_tree(reader, error);
}

static bool open_orbax(Checkpoint *checkpoint, Extent *whole, Error *error) {
  Reader reader = {checkpoint, whole->file, path_folder(text_of(whole->file->path)),
                   .scratch.limit = MAX_PARSED_BYTES};
  reader.records = NEW(&checkpoint->arena, Records, 1, error);
  checkpoint->state = reader.records;
  bool ok = reader.records && read_folder(&reader, error);
  arena_free(&reader.scratch);
  return ok;
}

// All of the record's members that say something, but for the tree itself.
static bool put_record(File *file, Json *object, Error *error) {
  if (!file) return true;
  const Json *record = record_parse(file, object->children.arena, error);
  if (!record) return false;
  for (const Json *member = json_first(record); member; member = member->next) {
    bool is_empty = member->kind == JSON_NULL || (member->kind == JSON_OBJECT && !member->count);
    if (is_empty || text_is(member->key, "tree_metadata")) continue;
    if (!json_put_at(object, member->key, *member, error)) return false;
  }
  return true;
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const Records *records = checkpoint->state;
  if (!put_record(records->save_record, object, error)) return false;
  if (!put_record(records->tree_record, object, error)) return false;
  if (records->packed_tree && !flax_put_values(records->packed_tree, object, error)) return false;
  if (!records->strings) return true;
  const Json *strings = record_parse(records->strings, object->children.arena, error);
  return strings && json_put(object, "strings", *strings, error);
}

const Format orbax_format = {
    .name = "orbax",
    .framework = "flax",
    .is_item = true,
    .claim = orbax_claim,
    .claim_folder = orbax_claim_folder,
    .is_unfinished_save = orbax_is_unfinished_save,
    .open = open_orbax,
    .add_variables = jax_assign_roles,
    .add_metadata = add_metadata,
};
