#include "remote/bucket/tree.h"

#include "base/bounds.h"
#include "io/path.h"

enum { FIRST_SWEEP = 4, SWEEP_BYTES = 64 * MIB, LONGEST_KEY = 1024 };

typedef struct KnownFolder {
  Text path;
  BucketFolder folder;
  const Error *failure; // of its last page
  size_t n_listed_inside;
  bool is_being_swept;
} KnownFolder;

typedef LIST(KnownFolder *) KnownFolders;

// All the keys below a folder.
typedef struct {
  Arena arena;
  LIST(ListedKey) keys;
  bool is_whole;
  KnownFolders filled;
} Sweep;

static KnownFolder *find_folder(const BucketTree *tree, Text path) {
  const NameEntry *entry = name_index_find(&tree->by_path, path);
  return entry ? tree->folders.items[entry->value] : NULL;
}

// Takes a folder's name and its slash off the end of the path.
static Text drop_name(Text *path) {
  text_drop(path, "/");
  Text name = path_base(*path);
  path->size -= name.size;
  return name;
}

// Whether the whole listing of a folder above shows that no key starts so.
static bool is_known_to_be_empty(const Lister *lister, Text path) {
  while (path.size > lister->root_size) {
    Text name = drop_name(&path);
    const KnownFolder *above = find_folder(lister->tree, path);
    if (!above || !above->folder.is_complete || !is_entry_name(name)) continue;
    const FolderEntry *entry = bucket_folder_find(&above->folder, name);
    return !entry || !entry->is_prefix;
  }
  return false;
}

static KnownFolder *folder_at(Lister *lister, Text path, Error *error) {
  BucketTree *tree = lister->tree;
  KnownFolder *known = find_folder(tree, path);
  if (known) return known;
  known = NEW(lister->arena, KnownFolder, 1, error);
  if (!known || !arena_text(lister->arena, path, &known->path, error)) return NULL;
  known->folder.prefix = text_from(known->path, lister->root_size);
  known->folder.is_complete = is_known_to_be_empty(lister, path);
  size_t place = tree->folders.count;
  if (!APPEND(lister->arena, tree->folders, known, error)) return NULL;
  return name_index_add(&tree->by_path, lister->arena, known->path, place, error) ? known : NULL;
}

static bool gather_keys(Lister *lister, Text prefix, size_t most_pages, Sweep *sweep,
                        Error *error) {
  ListingQuery query = {.prefix = prefix, .is_deep = true};
  for (size_t i = 0; i < most_pages && !sweep->is_whole; i++) {
    ListingPage page;
    if (!bucket_list(lister->client, &lister->bucket, query, &sweep->arena, &page, error))
      return false;
    for (size_t j = 0; j < page.keys.count; j++) {
      ListedKey listed = page.keys.items[j];
      // A server that gives such things is listed the plain way, which says what is wrong.
      if (listed.is_prefix || listed.key.size > LONGEST_KEY) return true;
      if (!key_has_prefix(listed.key, prefix)) return true;
      if (!APPEND(&sweep->arena, sweep->keys, listed, error)) return false;
    }
    query.token = page.next_token;
    sweep->is_whole = !page.next_token.data;
  }
  return true;
}

// Adds it to each folder that it lies in below `top`, unless that has a listing of its own.
static bool spread_key(Lister *lister, const KnownFolder *top, ListedKey listed, Sweep *sweep,
                       Error *error) {
  Buffer url = {0};
  buffer_add_text(&url, text_head(top->path, lister->root_size));
  buffer_add_text(&url, listed.key);
  bool ok = buffer_ok(&url, error);
  for (size_t at = top->path.size; ok && at < url.size; at++) {
    if (url.data[at] != '/') continue;
    KnownFolder *known = folder_at(lister, (Text){url.data, at + 1}, error);
    ok = known;
    if (!known || known->folder.n_pages || known->folder.is_complete) continue;
    if (!known->is_being_swept) ok = APPEND(&sweep->arena, sweep->filled, known, error);
    known->is_being_swept = true;
    ok = ok && bucket_folder_add(&known->folder, listed, lister->arena, error);
  }
  buffer_free(&url);
  return ok;
}

static bool sweep_below(Lister *lister, const KnownFolder *top, size_t most_pages, Error *error) {
  Sweep sweep = {.arena = {.limit = SWEEP_BYTES}};
  bool ok = gather_keys(lister, top->folder.prefix, most_pages, &sweep, error) ||
            error_is_denial(error) || error->fault == FAULT_LIMIT;
  sweep.arena.limit = 0;
  for (size_t i = 0; ok && sweep.is_whole && i < sweep.keys.count; i++)
    ok = spread_key(lister, top, sweep.keys.items[i], &sweep, error);
  for (size_t i = 0; i < sweep.filled.count; i++) {
    sweep.filled.items[i]->is_being_swept = false;
    sweep.filled.items[i]->folder.is_complete = ok;
  }
  arena_free(&sweep.arena);
  return ok;
}

// There may be far more keys below the parent than are wanted. So a sweep is tried each time that
// the folders listed in it double, and given half as many pages: that at most doubles the requests.
static bool consider_sweep(Lister *lister, Text path, Error *error) {
  if (path.size == lister->root_size) return true;
  drop_name(&path);
  KnownFolder *parent = folder_at(lister, path, error);
  if (!parent) return false;
  size_t count = ++parent->n_listed_inside;
  bool is_due = count >= FIRST_SWEEP && (count & (count - 1)) == 0;
  return !is_due || sweep_below(lister, parent, min_u64(count / 2, MAX_BUCKET_PAGES), error);
}

static bool read_pages(Lister *lister, KnownFolder *known, ListingGoal goal, Error *error) {
  BucketFolder *folder = &known->folder;
  bool is_new = !folder->is_complete && folder->n_pages == 0;
  if (is_new && !consider_sweep(lister, known->path, error)) return false;
  // A page may be empty and yet not the last.
  while (!folder->is_complete && (goal == UNTIL_THE_END || !folder->has_keys))
    if (!bucket_folder_read_page(folder, lister->client, &lister->bucket, lister->arena, error))
      return false;
  return true;
}

const BucketFolder *bucket_tree_list(Lister *lister, Text path, ListingGoal goal, Error *error) {
  KnownFolder *known = folder_at(lister, path, error);
  if (!known) return NULL;
  if (known->failure) {
    *error = *known->failure;
    return NULL;
  }
  if (read_pages(lister, known, goal, error)) return &known->folder;
  known->failure = arena_copy(lister->arena, error, sizeof *error, error);
  return NULL;
}
