#include "remote/bucket/folder.h"

#include <assert.h>

#include "base/bounds.h"

bool is_entry_name(Text name) {
  static const char *const special[] = {"", ".", "..", NULL};
  return !text_is_any(name, special) && !memchr(name.data, 0, name.size);
}

const FolderEntry *bucket_folder_find(const BucketFolder *folder, Text name) {
  const NameEntry *known = name_index_find(&folder->by_name, name);
  return known ? &folder->entries.items[known->value] : NULL;
}

static FolderEntry *entry_named(BucketFolder *folder, Text name, Arena *arena, Error *error) {
  const NameEntry *known = name_index_find(&folder->by_name, name);
  if (known) return &folder->entries.items[known->value];
  size_t place = folder->entries.count;
  if (place == MAX_BUCKET_FOLDER_NAMES) {
    error_set(error, FAULT_LIMIT, "this folder has more than %d names", MAX_BUCKET_FOLDER_NAMES);
    return NULL;
  }
  FolderEntry entry = {0};
  bool ok = arena_text(arena, name, &entry.name, error) &&
            APPEND(arena, folder->entries, entry, error) &&
            name_index_add(&folder->by_name, arena, entry.name, place, error);
  return ok ? &folder->entries.items[place] : NULL;
}

bool bucket_folder_add(BucketFolder *folder, ListedKey listed, Arena *arena, Error *error) {
  Text prefix = folder->prefix;
  if (!key_has_prefix(listed.key, prefix))
    return fail(error, FAULT_UNREADABLE, "the server lists '%s', which is not in this folder",
                shown(listed.key).text);
  folder->has_keys = true;
  Text name = text_from(listed.key, prefix.size);
  const char *slash = memchr(name.data, '/', name.size);
  if (slash) name.size = (size_t)(slash - name.data);
  if (!is_entry_name(name)) return true;

  FolderEntry *entry = entry_named(folder, name, arena, error);
  if (!entry) return false;
  if (slash) {
    entry->is_prefix = true;
    return true;
  }
  entry->has_object = true;
  entry->object = (ListedKey){.size = listed.size, .modified_seconds = listed.modified_seconds};
  return !listed.etag.size || arena_text(arena, listed.etag, &entry->object.etag, error);
}

static bool add_page(BucketFolder *folder, const ListingPage *page, Arena *arena, Error *error) {
  for (size_t i = 0; i < page->keys.count; i++)
    if (!bucket_folder_add(folder, page->keys.items[i], arena, error)) return false;
  folder->n_pages++;
  folder->is_complete = !page->next_token.data;
  if (folder->is_complete) return true;
  if (text_equal(page->next_token, folder->next_token))
    return fail(error, FAULT_UNREADABLE, "the server's listing gives the same page again");
  return arena_text(arena, page->next_token, &folder->next_token, error);
}

bool bucket_folder_read_page(BucketFolder *folder, Client *client, Bucket *bucket, Arena *arena,
                             Error *error) {
  assert(!folder->is_complete);
  if (folder->n_pages == MAX_BUCKET_PAGES)
    return fail(error, FAULT_LIMIT, "this folder's listing has more than %d pages",
                MAX_BUCKET_PAGES);
  Arena scratch = {0};
  ListingQuery query = {.prefix = folder->prefix, .token = folder->next_token};
  ListingPage page;
  bool ok = bucket_list(client, bucket, query, &scratch, &page, error);
  ok = ok && add_page(folder, &page, arena, error);
  arena_free(&scratch);
  return ok;
}
