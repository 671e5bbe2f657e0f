#include "format/orbax/store.h"

#include <stdlib.h>

static File *open_data_file(void *context, Text relative, Error *error) {
  KeyStore *store = context;
  const char *path = path_join(store->scratch, store->folder, relative, error);
  store->n_files++;
  return path ? checkpoint_add_file(store->checkpoint, path, error) : NULL;
}

static File *hold_bytes(void *context, const File *origin, Text bytes, Error *error) {
  Checkpoint *checkpoint = ((KeyStore *)context)->checkpoint;
  Text copy;
  if (!arena_text(&checkpoint->arena, bytes, &copy, error)) return NULL;
  File *file = checkpoint_add_memory(checkpoint, origin, copy, error);
  // So that its fingerprint changes with that of the file.
  if (file) file->stored.status = origin->stored.status;
  return file;
}

bool store_list_tree(KeyStore *store, File *manifest, Error *error) {
  OcdbtFiles files = {open_data_file, hold_bytes, store};
  return ocdbt_list(manifest, files, store->scratch, &store->values, error);
}

typedef struct {
  KeyStore *store;
  NameIndex folders; // the identities of those that have been entered
} Walk;

static bool add_file(KeyStore *store, const char *path, Text key, Error *error) {
  File *file = checkpoint_add_file(store->checkpoint, path, error);
  if (!file) return false;
  store->n_files++;
  return APPEND(store->scratch, store->values, ((KeyedValue){key, file, 0, file->size}), error);
}

// Links can lead to a folder by any number of ways.
static bool enter_once(Walk *walk, FileIdentity identity, bool *is_new, Error *error) {
  Arena *scratch = walk->store->scratch;
  Text key = {arena_copy(scratch, &identity, sizeof identity, error), sizeof identity};
  if (!key.data) return false;
  *is_new = !name_index_find(&walk->folders, key);
  return !*is_new || name_index_add(&walk->folders, scratch, key, 0, error);
}

// `key` is the folder's path within the checkpoint.
static bool walk_folder(Walk *walk, const char *folder, Text key, int depth, Error *error) {
  KeyStore *store = walk->store;
  Snapshot *snapshot = store->checkpoint->snapshot;
  if (depth > MAX_NESTING)
    return fail(error, FAULT_LIMIT, "its folders nest deeper than the limit of %d", MAX_NESTING);
  bool is_new;
  if (!enter_once(walk, snapshot_status(snapshot, folder).identity, &is_new, error)) return false;
  if (!is_new) return true;
  Strings names;
  if (!snapshot_list(snapshot, text_of(folder), &names, error)) return false;
  for (size_t i = 0; i < names.count; i++) {
    if (!workers_proceed(store->checkpoint->workers, error)) return false;
    Text name = text_of(names.items[i]);
    const char *path = path_join(store->scratch, text_of(folder), name, error);
    if (!path) return false;
    size_t key_size = depth ? key.size + 1 + name.size : name.size;
    Text child = text_from(text_of(path), strlen(path) - key_size);
    if (snapshot_status(snapshot, path).kind == PATH_FOLDER) {
      if (!walk_folder(walk, path, child, depth + 1, error)) return false;
    } else if (depth > 0 && !add_file(store, path, child, error)) {
      return false;
    }
  }
  return true;
}

static int compare_keys(const void *a, const void *b) {
  return text_compare(((const KeyedValue *)a)->key, ((const KeyedValue *)b)->key);
}

bool store_list_files(KeyStore *store, Error *error) {
  Walk walk = {.store = store};
  const char *folder = path_with(store->scratch, store->folder, "", error);
  if (!folder || !walk_folder(&walk, folder, TEXT(""), 0, error)) return false;
  KeyedValues *values = &store->values;
  if (values->count) qsort(values->items, values->count, sizeof *values->items, compare_keys);
  return true;
}

// The first value whose key, cut to the prefix's size, compares with it as `least` or higher.
static size_t find_bound(const KeyedValues *values, Text prefix, int least) {
  size_t low = 0, high = values->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    Text key = values->items[middle].key;
    if (text_compare(text_head(key, min_u64(key.size, prefix.size)), prefix) < least)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

KeyedValues store_below(const KeyStore *store, Text prefix) {
  size_t first = find_bound(&store->values, prefix, 0), end = find_bound(&store->values, prefix, 1);
  return (KeyedValues){.items = store->values.items + first, .count = end - first};
}

bool store_load(KeyStore *store, KeyedValue value, Arena *arena, Text *bytes, Error *error) {
  if (!file_holds(value.file, value.offset, value.size, error)) return false;
  store->bytes_loaded += value.size;
  if (store->bytes_loaded > MAX_HEADER_BYTES)
    return fail(error, FAULT_LIMIT,
                "its descriptions and indexes are larger than the limit of 256 MiB");
  char *data = NEW(arena, char, value.size, error);
  *bytes = (Text){data, value.size};
  return data && file_read(value.file, value.offset, value.size, data, error);
}
