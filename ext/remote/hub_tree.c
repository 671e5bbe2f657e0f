#include "remote/hub_tree.h"

#include <limits.h>

#include "base/json.h"
#include "io/path.h"

static HubEntry *keep(HubTree *tree, HubEntry entry, Error *error) {
  Arena *arena = tree->arena;
  if (!arena_text(arena, entry.path, &entry.path, error)) return NULL;
  if (entry.version.data && !arena_text(arena, entry.version, &entry.version, error)) return NULL;
  HubEntry *kept = arena_copy(arena, &entry, sizeof entry, error);
  size_t place = tree->entries.count;
  if (!kept || !APPEND(arena, tree->entries, kept, error)) return NULL;
  return name_index_add(&tree->paths, arena, kept->path, place, error) ? kept : NULL;
}

bool hub_tree_init(HubTree *tree, Arena *arena, Error *error) {
  *tree = (HubTree){.arena = arena};
  return keep(tree, (HubEntry){.path = TEXT(""), .kind = PATH_FOLDER}, error);
}

HubEntry *hub_tree_find(const HubTree *tree, Text path) {
  const NameEntry *found = name_index_find(&tree->paths, path);
  return found ? tree->entries.items[found->value] : NULL;
}

Text hub_tree_parent(Text path) {
  Text parent = text_head(path, path.size - path_base(path).size);
  text_drop(&parent, "/");
  return parent;
}

static bool refuse_entry(Text path, const char *problem, Error *error) {
  return fail(error, FAULT_UNREADABLE, "the Hub's listing has '%s', which %s", shown(path).text,
              problem);
}

// A folder may come after what is in it, or not at all.
static HubEntry *add_entry(HubTree *tree, HubEntry entry, Error *error) {
  HubEntry *known = hub_tree_find(tree, entry.path);
  if (known) {
    if (known->kind == entry.kind && known->size == entry.size) return known;
    refuse_entry(entry.path, "it has described otherwise before", error);
    return NULL;
  }
  HubEntry above = {.path = hub_tree_parent(entry.path), .kind = PATH_FOLDER};
  HubEntry *parent = add_entry(tree, above, error);
  HubEntry *kept = parent ? keep(tree, entry, error) : NULL;
  if (!kept) return NULL;
  return APPEND(tree->arena, parent->names, path_base(kept->path).data, error) ? kept : NULL;
}

static bool is_plain_path(Text path) {
  enum { MOST_PARTS = 64 };
  if (!path_stays_inside(path) || path.size >= PATH_MAX || text_ends(path, "/")) return false;
  if (text_contains(path, "//")) return false;
  for (int n_parts = 1; path.size; n_parts++) {
    if (n_parts > MOST_PARTS || text_is(path_base(path), ".")) return false;
    path = hub_tree_parent(path);
  }
  return true;
}

static bool lies_in(Text path, const HubEntry *folder, bool is_deep) {
  if (!is_plain_path(path)) return false;
  if (!is_deep) return text_equal(hub_tree_parent(path), folder->path);
  return folder->path.size == 0 || path_is_within(hub_tree_parent(path), folder->path);
}

static bool describe_file(const Json *item, HubEntry *entry, Error *error) {
  const Json *size = json_get(item, "size");
  if (!json_is(size, JSON_INTEGER) || size->integer < 0)
    return refuse_entry(entry->path, "has no size", error);
  entry->kind = PATH_FILE;
  entry->size = (uint64_t)size->integer;
  // Git's hash of a large file is of its pointer, which holds the hash of the content.
  entry->version = json_text(json_get(item, "oid"));
  bool has_version = entry->version.size > 0 && entry->version.size < VERSION_BYTES;
  return has_version || refuse_entry(entry->path, "has no hash", error);
}

static bool add_item(HubTree *tree, const HubEntry *folder, bool is_deep, const Json *item,
                     Error *error) {
  HubEntry entry = {.path = json_text(json_get(item, "path")), .kind = PATH_OTHER};
  if (!entry.path.data) return fail(error, FAULT_UNREADABLE, "the Hub's listing lacks a path");
  if (!lies_in(entry.path, folder, is_deep))
    return refuse_entry(entry.path, "is not in the folder that was asked for", error);
  Text type = json_text(json_get(item, "type"));
  if (text_is(type, "directory")) entry.kind = PATH_FOLDER;
  if (text_is(type, "file") && !describe_file(item, &entry, error)) return false;
  HubEntry *added = add_entry(tree, entry, error);
  if (!added) return false;
  tree->has_repeats |= added->was_named;
  added->was_named = true;
  return true;
}

bool hub_tree_add_page(HubTree *tree, const HubEntry *folder, bool is_deep, Text page,
                       Error *error) {
  Arena scratch = {0};
  const Json *items = json_parse(page, &scratch, error);
  bool ok = json_is(items, JSON_ARRAY);
  if (!ok && (items || !error_is_fatal(error)))
    error_set(error, FAULT_UNREADABLE, "the Hub's answer is not a listing");
  for (const Json *item = json_first(items); ok && item; item = item->next)
    ok = add_item(tree, folder, is_deep, item, error);
  arena_free(&scratch);
  return ok;
}
