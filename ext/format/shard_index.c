#include "format/shard_index.h"

#include <stdlib.h>

#include "format/huggingface/names.h"
#include "format/shard_name.h"

#define SHARD_INDEX_SUFFIX ".index.json"
#define KERAS_INDEX_SUFFIX ".weights.json"

// The formats that shards may be in.
extern const Format safetensors_format, pytorch_format, flax_format, keras_format;

enum { GROUP_KEY_MARK = '#' };

typedef struct {
  Arena *arena;
  Text folder;
  bool has_map;
  bool is_of_groups; // as Keras's is: it places groups of datasets, and not tensors
  Strings paths;
  NameIndex shards;  // from the name in the index to the place in `paths`
  NameIndex tensors; // from a tensor's name to its shard's place
  NameIndex aliases; // from another name that a tensor may have to its place among those entries
} Index;

static bool is_hdf5_name(Text name) { return text_ends_folded(name, ".h5"); }

// Gives the place in `paths` of the shard of that name, which is added if it is new.
static bool place_shard(Index *index, const Json *file, size_t *place, Error *error) {
  Text name = json_text(file);
  if (!name.data) return malformed(error, "its weight_map holds something other than file names");
  const NameEntry *known = name_index_find(&index->shards, name);
  *place = known ? known->value : index->paths.count;
  if (known) return true;
  if (!path_stays_inside(name)) return malformed(error, "it names a shard outside its own folder");
  if (index->paths.count == MAX_SHARDS)
    return fail(error, FAULT_LIMIT, "it names more shards than the limit of %d", MAX_SHARDS);
  const char *joined = path_join(index->arena, index->folder, name, error);
  const char *path = joined ? path_clean(index->arena, text_of(joined), error) : NULL;
  if (!path || !arena_text(index->arena, name, &name, error)) return false;
  if (!name_index_add(&index->shards, index->arena, name, *place, error)) return false;
  return APPEND(index->arena, index->paths, path, error);
}

// An index of Flax's shards joins a leaf's keys with "/", where its name here has ".".
static bool copy_name(Index *index, const Json *member, Text *name, Error *error) {
  char *copy = arena_copy(index->arena, member->key.data, member->key.size + 1, error);
  if (!copy) return false;
  *name = (Text){copy, member->key.size};
  if (!text_ends_folded(json_text(member), ".msgpack")) return true;
  for (size_t i = 0; i < name->size; i++)
    if (copy[i] == '/') copy[i] = '.';
  return true;
}

// transformers leaves the model's name off a TensorFlow weight's dataset, in most cases.
static bool add_alias(Index *index, Text name, Error *error) {
  const char *slash = memchr(name.data, '/', name.size);
  size_t entry = index->tensors.entries.count - 1;
  return !slash || name_index_add(&index->aliases, index->arena,
                                  text_from(name, (size_t)(slash - name.data) + 1), entry, error);
}

static bool add_tensor_entry(Index *index, const Json *member, Error *error) {
  size_t shard;
  Text name;
  if (!place_shard(index, member, &shard, error)) return false;
  if (!copy_name(index, member, &name, error)) return false;
  if (!name_index_add(&index->tensors, index->arena, name, shard, error)) return false;
  return !is_hdf5_name(json_text(member)) || add_alias(index, name, error);
}

// A group may run over several shards, and has an entry for each.
static bool group_key(Arena *arena, Text group, size_t shard, Text *key, Error *error) {
  *key = text_of(
      arena_printf(arena, error, "%.*s%c%zu", (int)group.size, group.data, GROUP_KEY_MARK, shard));
  return key->data;
}

static bool add_group_entry(Index *index, Text group, const Json *file, Error *error) {
  size_t shard;
  Text key;
  if (!place_shard(index, file, &shard, error)) return false;
  if (!group_key(index->arena, group, shard, &key, error)) return false;
  return name_index_find(&index->tensors, key) ||
         name_index_add(&index->tensors, index->arena, key, shard, error);
}

static bool add_group_entries(Index *index, const Json *member, Error *error) {
  Text group = member->key;
  text_take(&group, "/");
  if (!json_is(member, JSON_ARRAY)) return add_group_entry(index, group, member, error);
  for (const Json *file = json_first(member); file; file = file->next)
    if (!add_group_entry(index, group, file, error)) return false;
  return true;
}

static bool read_member(void *context, Text key, const Json *map, Error *error) {
  Index *index = context;
  if (!text_is(key, "weight_map")) return true;
  index->has_map = json_is(map, JSON_OBJECT);
  if (!index->has_map) return true;
  const Json *first = json_first(map);
  index->is_of_groups = first && text_starts(first->key, "/") && text_ends(first->key, "/vars");
  for (const Json *member = first; member; member = member->next) {
    bool ok = index->is_of_groups ? add_group_entries(index, member, error)
                                  : add_tensor_entry(index, member, error);
    if (!ok) return false;
  }
  return true;
}

static bool read_index(Index *index, File *file, Error *error) {
  Probe probe;
  if (!probe_file(&probe, file, error)) return false;
  if (!file->path) return misuse(error, "an index of shards can't be read from a BLOB");
  if (file->size > MAX_HEADER_BYTES)
    return fail(error, FAULT_LIMIT, "it is over the limit of 256 MiB");
  index->folder = path_folder(text_of(file->path));
  char *json = allocate(file->size, error);
  if (!json) return false;
  bool ok = file_read(file, 0, file->size, json, error);
  ok =
      ok && json_each_member(text_without_bom((Text){json, file->size}), read_member, index, error);
  free(json);
  if (!ok) return false;
  return index->has_map || decline(error, "it is JSON, but has no weight_map");
}

static bool copy_paths(const Strings *paths, Arena *arena, Strings *copies, Error *error) {
  for (size_t i = 0; i < paths->count; i++) {
    const char *copy = path_with(arena, text_of(paths->items[i]), "", error);
    if (!copy || !APPEND(arena, *copies, copy, error)) return false;
  }
  return true;
}

static bool list_shards(Finder *finder, const char *path, Strings *shards, Error *error) {
  Arena scratch = {0};
  Index index = {.arena = &scratch};
  File file;
  file_init(&file, finder->snapshot, path);
  bool ok = read_index(&index, &file, error);
  ok = ok && copy_paths(&index.paths, finder->arena, shards, error);
  file_close(&file);
  arena_free(&scratch);
  return ok;
}

bool is_index_name(Text name) {
  return text_ends(name, ".json") && text_contains(name, ".index.") && !text_starts(name, ".");
}

// "m.safetensors.index.json" stands for "m.safetensors", and "m.safetensors.index.fp16.json" for
// "m.fp16.safetensors".
static const char *single_file_name(Arena *arena, Text index_name, Error *error) {
  const char *mark = strstr(index_name.data, ".index.");
  Text plain = {index_name.data, (size_t)(mark - index_name.data)};
  Text variant = text_of(mark + strlen(".index"));
  text_drop(&variant, ".json");
  const char *dot = memrchr(plain.data, '.', plain.size);
  size_t stem = dot ? (size_t)(dot - plain.data) : plain.size;
  return arena_printf(arena, error, "%.*s%.*s%.*s", (int)stem, plain.data, (int)variant.size,
                      variant.data, (int)(plain.size - stem), plain.data + stem);
}

static bool puts_just_the_items_in(const Index *index, size_t shard, const WriteJob *job) {
  size_t n_in_shard = 0;
  for (size_t i = 0; i < index->tensors.entries.count; i++)
    n_in_shard += index->tensors.entries.items[i].value == shard;
  for (size_t i = 0; i < job->n_items; i++) {
    const NameEntry *entry = name_index_find(&index->tensors, job->items[i].name);
    if (!entry || entry->value != shard) return false;
  }
  return n_in_shard == job->n_items;
}

static bool check_beside(Snapshot *snapshot, const Index *index, const char *path,
                         const char *target, const WriteJob *job, Error *error) {
  for (size_t shard = 0; shard < index->paths.count; shard++) {
    if (strcmp(index->paths.items[shard], target) != 0) continue;
    // A missing shard may be supplied, and the only one is the whole checkpoint.
    bool is_missing = snapshot_status(snapshot, target).kind == PATH_ABSENT;
    if ((is_missing || index->paths.count == 1) && puts_just_the_items_in(index, shard, job))
      return true;
    return misuse(error, "it is a part of the checkpoint %s; write to another name", path);
  }
  if (!is_index_name(path_base(text_of(path)))) return true;
  bool is_beside = text_equal(path_folder(text_of(path)), path_folder(text_of(target)));
  const char *single = single_file_name(index->arena, path_base(text_of(path)), error);
  if (!single) return false;
  if (!is_beside || !text_equal_folded(text_of(single), path_base(text_of(target)))) return true;
  return misuse(error,
                "a loader may take %s and its shards in the new file's place. Move them, or write "
                "to another name",
                path);
}

bool shard_index_check_beside(Snapshot *snapshot, const char *path, const char *target,
                              const WriteJob *job, Error *error) {
  Arena scratch = {0};
  Index index = {.arena = &scratch};
  File file;
  file_init(&file, snapshot, path);
  // One that can't be read names no shards, but is still found by its own name.
  bool ok = read_index(&index, &file, error) || !error_is_fatal(error);
  ok = ok && check_beside(snapshot, &index, path, target, job, error);
  file_close(&file);
  arena_free(&scratch);
  return ok;
}

static const Format *find_format(Snapshot *snapshot, const Strings *paths, Error *error) {
  if (paths->count && text_ends_folded(text_of(paths->items[0]), ".msgpack")) return &flax_format;
  if (paths->count && is_hdf5_name(text_of(paths->items[0]))) return &keras_format;
  bool is_named_safetensors =
      !paths->count || text_ends_folded(text_of(paths->items[0]), ".safetensors");
  const Format *named = is_named_safetensors ? &safetensors_format : &pytorch_format;
  const Format *other = is_named_safetensors ? &pytorch_format : &safetensors_format;
  for (size_t i = 0; i < paths->count; i++) {
    File file;
    Probe probe;
    file_init(&file, snapshot, paths->items[i]);
    bool is_probed = probe_file(&probe, &file, error);
    bool is_named = is_probed && named->probe(&probe) != MATCH_NO;
    bool is_other = is_probed && other->probe(&probe) == MATCH_CERTAIN;
    file_close(&file);
    if (!is_probed && error_is_fatal(error)) return NULL;
    if (is_named) return named;
    if (is_other) return other;
  }
  return named;
}

const Format *format_of_shards(Snapshot *snapshot, const Strings *paths, Error *error) {
  const Format *format = find_format(snapshot, paths, error);
  if (format == &pytorch_format) tails_expect(snapshot, paths);
  return format;
}

// `*entry` is NULL if the index doesn't mention the tensor.
static bool find_entry(const Index *index, Text name, size_t shard, const NameEntry **entry,
                       Error *error) {
  if (index->is_of_groups && !group_key(index->arena, path_folder(name), shard, &name, error))
    return false;
  *entry = name_index_find(&index->tensors, name);
  const NameEntry *alias = *entry ? NULL : name_index_find(&index->aliases, name);
  if (alias) *entry = &index->tensors.entries.items[alias->value];
  return true;
}

static Text name_in_entry(const Index *index, const NameEntry *entry) {
  Text name = entry->name;
  if (!index->is_of_groups) return name;
  text_drop_digits(&name);
  return text_head(name, name.size - 1);
}

// Where a tensor is in several shards, the index decides. One that it overlooks is kept.
// `found` has a flag for each of the index's tensors.
static bool sift_tensors(Checkpoint *checkpoint, const Index *index, size_t shard, size_t first,
                         bool *found, Error *error) {
  size_t n_kept = first;
  for (size_t i = first; i < checkpoint->tensors.count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    const NameEntry *entry;
    if (!find_entry(index, tensor->name, shard, &entry, error)) return false;
    bool belongs_here = entry && entry->value == shard;
    if (belongs_here || !entry) checkpoint->tensors.items[n_kept++] = tensor;
    if (belongs_here) {
      found[entry - index->tensors.entries.items] = true;
      continue;
    }
    error_set(error, FAULT_INDEX_MISMATCH, "it is in %s, where the index doesn't put it",
              index->paths.items[shard]);
    if (!checkpoint_defer(checkpoint, tensor->name, false, error)) return false;
  }
  checkpoint_keep_tensors(checkpoint, n_kept);
  return true;
}

static bool open_shard(Checkpoint *checkpoint, const Index *index, size_t shard, bool *found,
                       bool *is_listed, Error *error) {
  File *file = checkpoint_add_file(checkpoint, index->paths.items[shard], error);
  if (!file) return false;
  size_t first = checkpoint->tensors.count;
  if (!checkpoint_open_shard(checkpoint, file, is_listed, error)) return false;
  return !*is_listed || sift_tensors(checkpoint, index, shard, first, found, error);
}

static bool open_shards(Checkpoint *checkpoint, const Index *index, Error *error) {
  const Format *format = format_of_shards(checkpoint->snapshot, &index->paths, error);
  if (!format) return false;
  checkpoint->format = format;
  checkpoint->n_shards = index->paths.count;

  bool *found = NEW(index->arena, bool, index->tensors.entries.count, error);
  bool *is_listed = found ? NEW(index->arena, bool, index->paths.count, error) : NULL;
  if (!is_listed) return false;
  for (size_t i = 0; i < index->paths.count; i++)
    if (!open_shard(checkpoint, index, i, found, &is_listed[i], error)) return false;
  for (size_t i = 0; i < index->tensors.entries.count; i++) {
    const NameEntry *entry = &index->tensors.entries.items[i];
    if (found[i] || !is_listed[entry->value]) continue;
    error_set(error, FAULT_INDEX_MISMATCH,
              "the index puts it in %s, which lacks it: the index is stale, or the shard is",
              index->paths.items[entry->value]);
    if (!checkpoint_defer(checkpoint, name_in_entry(index, entry), true, error)) return false;
  }
  return true;
}

// The file that a loader takes in the index's place, or NULL.
static bool find_shadow(Snapshot *snapshot, const Index *index, Text name, const char **shadow,
                        Error *error) {
  *shadow = NULL;
  if (!is_index_name(name) || is_loaded_before_single_file(name)) return true;
  const char *single = single_file_name(index->arena, name, error);
  const char *path = single ? path_join(index->arena, index->folder, text_of(single), error) : NULL;
  if (!path) return false;
  // Some writers give even one file an index.
  bool is_own_shard = name_index_find(&index->shards, text_of(single));
  if (!is_own_shard && snapshot_status(snapshot, path).kind == PATH_FILE) *shadow = path;
  return true;
}

static bool has_absent_shard(Snapshot *snapshot, const Index *index) {
  for (size_t i = 0; i < index->paths.count; i++)
    if (snapshot_status(snapshot, index->paths.items[i]).kind == PATH_ABSENT) return true;
  return false;
}

// A shard that is named like the index's own but for their count, or NULL.
static bool find_other_save(Snapshot *snapshot, const Index *index, const char **other,
                            Error *error) {
  *other = NULL;
  ShardName own, found;
  if (!shard_name_parse(path_base(text_of(index->paths.items[0])), &own)) return true;
  Strings names;
  if (!snapshot_list_prefixed(snapshot, index->folder, own.before, &names, error))
    return error_is_denial(error);
  for (size_t i = 0; i < names.count && !*other; i++) {
    if (!shard_name_parse(text_of(names.items[i]), &found) || found.count == own.count) continue;
    if (text_equal(found.before, own.before) && text_equal(found.ending, own.ending))
      *other = names.items[i];
  }
  return true;
}

// Saving over a model may leave its old index, whose shards are then wrongly missed.
static bool check_is_fresh(Checkpoint *checkpoint, const Index *index, Text name, Error *error) {
  const char *shadow, *other;
  if (!find_shadow(checkpoint->snapshot, index, name, &shadow, error)) return false;
  if (!has_absent_shard(checkpoint->snapshot, index)) {
    if (!shadow) return true;
    error_set(error, FAULT_SHADOWED, "a loader takes %s in place of this index and its shards",
              shadow);
    return checkpoint_defer(checkpoint, (Text){0}, false, error);
  }
  if (shadow)
    return fail(error, FAULT_SHADOWED,
                "this index is stale: shards that it names are gone, and a loader takes %s instead",
                shadow);
  if (!find_other_save(checkpoint->snapshot, index, &other, error)) return false;
  return !other ||
         fail(error, FAULT_MISSING_SHARD,
              "this index is stale: shards that it names are missing, and %s is from another save",
              other);
}

static bool open_set(Checkpoint *checkpoint, Extent *whole, Error *error) {
  Arena scratch = {0};
  Index index = {.arena = &scratch};
  bool ok = read_index(&index, whole->file, error);
  if (ok) shards_expect(checkpoint->snapshot, &index.paths, whole->file->size);
  ok = ok && check_is_fresh(checkpoint, &index, path_base(text_of(whole->file->path)), error);
  ok = ok && open_shards(checkpoint, &index, error);
  arena_free(&scratch);
  return ok;
}

static Match probe(const Probe *probe) {
  bool is_object = text_starts(text_trim(text_without_bom(probe->head)), "{");
  return is_object && text_contains(probe->head, "\"weight_map\"") ? MATCH_POSSIBLE : MATCH_NO;
}

// A folder that has indexes means the best of them.
static bool choose(Finder *finder, Text folder, Locations *candidates, Error *error) {
  (void)finder;
  (void)folder;
  (void)error;
  static const char *const best_first[] = {".safetensors.index.json", ".safetensors.index.",
                                           ".index."};
  for (size_t rank = 0; rank < COUNT(best_first); rank++) {
    size_t n_kept = 0;
    for (size_t i = 0; i < candidates->count; i++) {
      Text name = path_base(text_of(candidates->items[i].path));
      if (is_index_name(name) && text_contains(name, best_first[rank]))
        candidates->items[n_kept++] = candidates->items[i];
    }
    if (n_kept == 0) continue;
    candidates->count = n_kept;
    break;
  }
  return true;
}

// It takes on the format of its shards as it opens them.
const Format shard_index_format = {
    .name = "index",
    .suffixes =
        (const char *const[]){".safetensors" SHARD_INDEX_SUFFIX, ".bin" SHARD_INDEX_SUFFIX,
                              ".msgpack" SHARD_INDEX_SUFFIX, ".h5" SHARD_INDEX_SUFFIX, NULL},
    .choose = choose,
    .index = &(const IndexFiles){SHARD_INDEX_SUFFIX, is_index_name, list_shards},
    .probe = probe,
    .open = open_set,
};

static bool is_keras_index_name(Text name) {
  return text_ends(name, KERAS_INDEX_SUFFIX) && !text_starts(name, ".");
}

extern const Format keras_index_format;

// Its first shard shows what it is, however damaged it may be.
static bool claim_keras_index(Finder *finder, Text path, Location *location, Error *error) {
  Text stem = path;
  if (!text_drop(&stem, KERAS_INDEX_SUFFIX)) return true;
  if (snapshot_kind(finder->snapshot, path, "") != PATH_FILE) return true;
  if (snapshot_kind(finder->snapshot, stem, "_00000.weights.h5") != PATH_FILE) return true;
  const char *name = path_with(finder->arena, path, "", error);
  *location = (Location){name, name, &keras_index_format};
  return name;
}

// The same, as Keras names it. Other programs name files so too, so most are known by their
// content.
const Format keras_index_format = {
    .name = "index",
    .suffixes = (const char *const[]){"model" KERAS_INDEX_SUFFIX, NULL},
    .claim = claim_keras_index,
    .index = &(const IndexFiles){KERAS_INDEX_SUFFIX, is_keras_index_name, list_shards},
    .open = open_set,
};
