// One page of a folder's listing usually tells all that a statement asks about the names in it.
// Only where it doesn't, in a large folder or one that we may not list, is a key asked for itself.
#include "remote/bucket/bucket_store.h"

#include <errno.h>

#include "io/path.h"
#include "remote/bucket/tree.h"

// A question about one path.
typedef struct {
  BucketStore *store;
  Lister lister;
  Text path, key;
} Inquiry;

static bool split_path(const BucketStore *store, const char *path, Bucket *bucket, Text *key,
                       Error *error) {
  const char *start = path + strlen(store->remote.store.scheme);
  Text name = {start, strcspn(start, "/")};
  *key = text_of(start + name.size);
  text_take(key, "/");
  if (!is_bucket_name(name))
    return misuse(error, "a bucket's name has only letters, digits, '.', '-' and '_', as in %s%s",
                  store->remote.store.scheme, "my-bucket/folder");
  const NameEntry *moved = name_index_find(&store->moved, name);
  CloudRegion region = moved ? store->regions.items[moved->value] : store->settings.region;
  *bucket = (Bucket){name, region, store->settings};
  return true;
}

static bool remember_region(BucketStore *store, const Bucket *bucket, Error *error) {
  const NameEntry *moved = name_index_find(&store->moved, bucket->name);
  if (!moved && !strcmp(bucket->region.name, store->settings.region.name)) return true;
  Arena *arena = &store->regions_arena;
  size_t place = store->regions.count;
  Text name;
  bool ok = true;
  client_lock(store->remote.client);
  if (moved)
    store->regions.items[moved->value] = bucket->region;
  else
    ok = arena_text(arena, bucket->name, &name, error) &&
         APPEND(arena, store->regions, bucket->region, error) &&
         name_index_add(&store->moved, arena, name, place, error);
  client_unlock(store->remote.client);
  return ok;
}

static bool reload_settings(BucketStore *store, Error *error) {
  Client *client = store->remote.client;
  Arena arena = {0};
  BucketSettings settings;
  client_lock(client);
  // A connection that may not read URLs reads no credentials either.
  bool ok =
      client_open(client, error) && bucket_settings_load(store->cloud, &arena, &settings, error);
  arena_free(ok ? &store->settings_arena : &arena);
  if (ok) {
    store->settings = settings;
    store->settings_arena = arena;
  }
  client_unlock(client);
  return ok;
}

static bool begin_inquiry(Store *base, Visit *visit, const char *path, Inquiry *inquiry,
                          Error *error) {
  BucketStore *store = (BucketStore *)base;
  if (!visit->notes && reload_settings(store, error))
    visit->notes = NEW(visit->arena, BucketTree, 1, error);
  if (!visit->notes) return false;
  *inquiry = (Inquiry){.store = store, .path = text_of(path)};
  Lister *lister = &inquiry->lister;
  *lister = (Lister){.tree = visit->notes, .arena = visit->arena, .client = store->remote.client};
  if (!split_path(store, path, &lister->bucket, &inquiry->key, error)) return false;
  lister->root_size = strlen(base->scheme) + lister->bucket.name.size + strlen("/");
  return true;
}

static const BucketFolder *list_own_folder(Inquiry *inquiry, ListingGoal goal, Error *error) {
  const char *path = path_with(inquiry->lister.arena, inquiry->path, "/", error);
  return path ? bucket_tree_list(&inquiry->lister, text_of(path), goal, error) : NULL;
}

static FileStatus status_of_entry(const Inquiry *inquiry, const FolderEntry *entry) {
  if (!entry || (!entry->has_object && !entry->is_prefix))
    return (FileStatus){.kind = PATH_ABSENT, .system_error = ENOENT};
  if (!entry_is_file(entry)) return remote_status(PATH_FOLDER, inquiry->path.data, 0);
  FileStatus status = remote_status(PATH_FILE, inquiry->path.data, entry->object.size);
  status.modified_seconds = entry->object.modified_seconds;
  if (entry->object.etag.size) status_set_etag(&status, entry->object.etag);
  return status;
}

// Asks for the key, and then for it as a prefix. It fails with a denial if neither may be seen.
static bool ask_directly(Inquiry *inquiry, FolderEntry *entry, Error *error) {
  Lister *lister = &inquiry->lister;
  *entry = (FolderEntry){0};
  Error of_object = {.system_error = ENOENT};
  if (is_entry_name(path_base(inquiry->key))) {
    entry->has_object = bucket_head(lister->client, &lister->bucket, inquiry->key, lister->arena,
                                    &entry->object, &of_object);
    if (entry->has_object && entry->object.size) return true;
  }
  bool is_answered = entry->has_object || of_object.system_error == ENOENT;
  if (!is_answered && !error_is_denial(&of_object)) {
    *error = of_object;
    return false;
  }
  const BucketFolder *folder = list_own_folder(inquiry, UNTIL_ANY_KEY, error);
  if (!folder) return entry->has_object && error_is_denial(error);
  entry->is_prefix = folder->has_keys || inquiry->key.size == 0;
  if (entry->is_prefix || is_answered) return true;
  *error = of_object;
  return false;
}

// Sets `is_unlistable` where the folder that the path is in may not be listed.
static bool examine(Inquiry *inquiry, FileStatus *status, bool *is_unlistable, Error *error) {
  Text name = path_base(inquiry->key);
  if (is_entry_name(name)) {
    Text above = text_head(inquiry->path, inquiry->path.size - name.size);
    const BucketFolder *parent = bucket_tree_list(&inquiry->lister, above, UNTIL_ANY_KEY, error);
    if (!parent && !error_is_denial(error)) return false;
    *is_unlistable = !parent;
    const FolderEntry *entry = parent ? bucket_folder_find(parent, name) : NULL;
    // A key comes before the prefix of its name, which may be on a later page.
    bool is_settled = entry && (entry->is_prefix || entry->object.size);
    if (is_settled || (parent && parent->is_complete)) {
      *status = status_of_entry(inquiry, entry);
      return true;
    }
  }
  FolderEntry entry;
  if (!ask_directly(inquiry, &entry, error)) return false;
  *status = status_of_entry(inquiry, &entry);
  return true;
}

static FileStatus get_status(Store *store, Visit *visit, const char *path) {
  Inquiry inquiry;
  FileStatus status;
  Error error;
  bool is_unlistable = false;
  if (begin_inquiry(store, visit, path, &inquiry, &error) &&
      examine(&inquiry, &status, &is_unlistable, &error) &&
      remember_region(inquiry.store, &inquiry.lister.bucket, &error))
    return status;
  error_wrap(&error, "%s", path);
  status = remote_failure(visit, &error);
  // To whoever may not list, a missing key is denied as well.
  if (is_unlistable && error_is_denial(&error)) {
    status.kind = PATH_ABSENT;
    status.system_error = ENOENT;
  }
  return status;
}

static bool list(Store *store, Visit *visit, const char *path, Arena *arena, Strings *names,
                 Error *error) {
  Inquiry inquiry;
  const BucketFolder *folder = NULL;
  if (begin_inquiry(store, visit, path, &inquiry, error))
    folder = list_own_folder(&inquiry, UNTIL_THE_END, error);
  if (!folder) return fail_within(error, "%s", path);
  for (size_t i = 0; i < folder->entries.count; i++)
    if (!APPEND(arena, *names, folder->entries.items[i].name.data, error)) return false;
  return true;
}

// GCS would send it inflated, and so not of the size that is listed.
static bool refuse_gzipped(const Response *response, Error *error) {
  Text encoding = response_header(response, "x-goog-stored-content-encoding");
  return !text_equal_folded(encoding, TEXT("gzip")) ||
         fail(error, FAULT_UNREADABLE,
              "it is stored gzipped, so it has no ranges; download it first");
}

// The file gets settings of its own, so that its URL and its credentials always belong together.
static bool locate(RemoteStore *remote, const StoredFile *file, Arena *arena, FileSource *source,
                   Error *error) {
  Bucket *bucket = NEW(arena, Bucket, 1, error);
  Text key;
  if (!bucket || !split_path((BucketStore *)remote, file->path, bucket, &key, error)) return false;
  if (!arena_text(arena, bucket->name, &bucket->name, error)) return false;
  if (!bucket_settings_move(&bucket->settings, arena, error)) return false;
  *source = (FileSource){.url = object_url(bucket, key, arena, error),
                         .service = bucket_service(bucket),
                         .check_answer = refuse_gzipped,
                         .has_etag_as_version = file->status.version[0] != '\0'};
  return source->url;
}

void bucket_store_init(BucketStore *store, Cloud cloud, Segments *segments) {
  *store = (BucketStore){.cloud = cloud};
  remote_store_init(&store->remote, cloud == CLOUD_AWS ? "s3://" : "gs://", segments, locate);
  store->remote.store.status = get_status;
  store->remote.store.list = list;
}

void bucket_store_destroy(BucketStore *store) {
  arena_free(&store->settings_arena);
  arena_free(&store->regions_arena);
}
