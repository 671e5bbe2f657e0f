#include "format/tensorflow/v2.h"

#include "container/sorted_table.h"
#include "format/tensorflow/meta_graph.h"
#include "format/tensorflow/patcher.h"

bool bundle_drop_ending(Text *path) {
  Text stem = *path;
  uint64_t n_shards;
  if (path_drop_shard(&stem, &n_shards) && text_drop(&stem, DATA_STEM_ENDING)) {
    *path = stem;
    return true;
  }
  return text_drop(path, INDEX_ENDING) || text_drop(path, META_ENDING);
}

static bool has_index(Finder *finder, Text prefix) {
  return snapshot_kind(finder->snapshot, prefix, INDEX_ENDING) != PATH_ABSENT;
}

static bool claim_prefix(Finder *finder, Text prefix, Location *location, Error *error) {
  const char *index = path_with(finder->arena, prefix, INDEX_ENDING, error);
  if (!index) return false;
  // As a source, such a prefix would mean a folder.
  bool is_ambiguous =
      snapshot_kind(finder->snapshot, prefix, "") == PATH_FOLDER || path_base(prefix).size == 0;
  const char *name = is_ambiguous ? index : path_with(finder->arena, prefix, "", error);
  *location = (Location){name, index, &tf_v2_format};
  return name;
}

// Data shards with no index are claimed too, for the sake of the error that it is missing.
static bool claim_orphans(Finder *finder, Text prefix, Location *location, Error *error) {
  const char *stem = path_with(finder->arena, prefix, DATA_STEM_ENDING, error);
  Strings shards = {0};
  if (!stem ||
      !snapshot_list_shards(finder->snapshot, text_of(stem), finder->arena, &shards, error))
    return false;
  return shards.count == 0 || claim_prefix(finder, prefix, location, error);
}

static bool is_table(Snapshot *snapshot, const char *path) {
  Probe ends;
  Error ignored;
  return probe_path(&ends, snapshot, path, &ignored) && text_is(ends.tail, TABLE_MAGIC);
}

// A V1 file is hidden by an index beside it. A web server may answer for any name, so the index
// must be a table too, and another than the file.
static bool is_hidden_by_index(Finder *finder, Text path) {
  if (!text_contains(path_base(path), "ckpt")) return false;
  Error ignored;
  const char *own = path_with(finder->arena, path, "", &ignored);
  const char *index = path_with(finder->arena, path, INDEX_ENDING, &ignored);
  if (!own || !index || !is_table(finder->snapshot, own)) return false;
  FileStatus status = snapshot_status(finder->snapshot, index);
  if (status.kind != PATH_FILE || status.size == snapshot_status(finder->snapshot, own).size)
    return false;
  return is_table(finder->snapshot, index);
}

// Where a name can only be guessed at, the answer may be a refusal, or the same for every name.
static bool is_prefix(Finder *finder, Text path) {
  PathKind own = snapshot_kind(finder->snapshot, path, "");
  if (own == PATH_FILE && !snapshot_can_list(path)) return is_hidden_by_index(finder, path);
  PathKind index = snapshot_kind(finder->snapshot, path, INDEX_ENDING);
  return index == PATH_DENIED ? own == PATH_ABSENT : index != PATH_ABSENT;
}

static bool claim(Finder *finder, Text path, Location *location, Error *error) {
  if (is_prefix(finder, path)) return claim_prefix(finder, path, location, error);
  Text prefix = path;
  if (snapshot_kind(finder->snapshot, path, "") != PATH_ABSENT) {
    if (!bundle_drop_ending(&prefix)) return true;
    if (has_index(finder, prefix)) return claim_prefix(finder, prefix, location, error);
  }
  bool is_graph_of_v1 =
      text_ends(path, META_ENDING) && snapshot_kind(finder->snapshot, prefix, "") == PATH_FILE;
  return is_graph_of_v1 || claim_orphans(finder, prefix, location, error);
}

static bool drop_serial(Text *name) {
  enum { SHORTEST_SERIAL = 16 };
  Text stem = *name;
  while (stem.size && hex_value(stem.data[stem.size - 1]) >= 0) stem.size--;
  if (name->size - stem.size < SHORTEST_SERIAL) return false;
  *name = stem;
  return true;
}

// TensorFlow saves tensors by way of PREFIX_temp/, PREFIX_temp_HEX/ and FILE.tempstateNUMBER. A
// user may well name a folder so, and a finished save may leave an empty one, so its content tells.
static bool is_unfinished_save(Snapshot *snapshot, const char *path) {
  Text name = path_base(text_of(path));
  if (text_contains(name, ".tempstate")) return true;
  const char *ending = drop_serial(&name) ? "_temp_" : "_temp";
  if (!text_ends(name, ending)) return false;
  Strings names;
  Error ignored;
  if (!snapshot_list(snapshot, text_of(path), &names, &ignored)) return false;
  return names.count > 0 && text_starts(text_of(names.items[0]), "part-");
}

// It writes its other files by way of FILE.tmpHEX.
static bool is_unfinished(Snapshot *snapshot, const char *path) {
  Text name = path_base(text_of(path));
  if (drop_serial(&name)) return text_ends(name, "_temp_") || text_ends(name, ".tmp");
  if (!text_ends(name, "_temp")) return false;
  Strings names;
  Error ignored;
  return snapshot_list(snapshot, text_of(path), &names, &ignored) && names.count == 0;
}

static bool open_bundle(Checkpoint *checkpoint, Extent *whole, Error *error) {
  Bundle *bundle = NEW(&checkpoint->arena, Bundle, 1, error);
  if (!bundle) return false;
  checkpoint->state = bundle;
  return bundle_open(checkpoint, whole->file, bundle, error);
}

static bool add_variables(Checkpoint *checkpoint, Error *error) {
  const Bundle *bundle = checkpoint->state;
  return tf_add_variables(checkpoint, bundle->prefix, error);
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const Bundle *bundle = checkpoint->state;
  if (!tf_put_versions(object, &bundle->versions, error)) return false;
  Text byte_order = bundle->is_big_endian ? TEXT("big") : TEXT("little");
  return json_put(object, "byte_order", json_string(byte_order), error);
}

const Format tf_v2_format = {
    .name = "tf-v2",
    .sums_are_in_index = true,
    .claim = claim,
    .is_unfinished = is_unfinished,
    .is_unfinished_save = is_unfinished_save,
    .prefix = &(const PrefixNaming){INDEX_ENDING, bundle_drop_ending},
    .open = open_bundle,
    .add_variables = add_variables,
    .add_metadata = add_metadata,
    .writer = &tf_v2_writer,
    .patcher = &tf_v2_patcher,
};
