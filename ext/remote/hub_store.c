#include "remote/hub_store.h"

#include <errno.h>

#include "io/path.h"
#include "remote/hub_repository.h"

// What one statement has learnt.
typedef struct {
  HubSettings *settings;
  NameIndex revisions; // from their URLs to places in `repositories`
  LIST(HubRepository *) repositories;
} Notes;

static bool share_settings(HubStore *store, const HubSettings *settings, Error *error) {
  Arena arena = {0};
  HubSettings *copy = hub_settings_copy(settings, &arena, error);
  if (!copy) {
    arena_free(&arena);
    return false;
  }
  client_lock(store->remote.client);
  arena_free(&store->arena);
  store->arena = arena;
  store->settings = copy;
  client_unlock(store->remote.client);
  return true;
}

static Notes *notes_of(HubStore *store, Visit *visit, Error *error) {
  if (visit->notes) return visit->notes;
  Notes *notes = NEW(visit->arena, Notes, 1, error);
  if (!notes) return NULL;
  notes->settings = hub_settings_read(visit->arena, error);
  if (!notes->settings || !share_settings(store, notes->settings, error)) return NULL;
  visit->notes = notes;
  return notes;
}

static HubRepository *repository_of(HubStore *store, Visit *visit, HubName name, Error *error) {
  if (!hub_check_name(name, error)) return NULL;
  Notes *notes = notes_of(store, visit, error);
  Arena *arena = visit->arena;
  const char *key = notes ? hub_revision_url(notes->settings, name, arena, error) : NULL;
  if (!key) return NULL;
  const NameEntry *known = name_index_find(&notes->revisions, text_of(key));
  if (known) return notes->repositories.items[known->value];

  HubRepository *repository =
      hub_repository_open(store->remote.client, notes->settings, name, arena, error);
  size_t place = notes->repositories.count;
  if (!repository || !APPEND(arena, notes->repositories, repository, error)) return NULL;
  return name_index_add(&notes->revisions, arena, text_of(key), place, error) ? repository : NULL;
}

// A file of a model may name another as "./data", which a file system would find.
static bool find(HubStore *store, Visit *visit, const char *path, HubRepository **repository,
                 HubEntry **entry, Error *error) {
  const char *clean = path_clean(visit->arena, text_of(path), error);
  if (!clean) return false;
  HubName name = url_hub_name(text_of(clean));
  *repository = repository_of(store, visit, name, error);
  text_take(&name.path, "/");
  return *repository && hub_repository_find(*repository, name.path, entry, error);
}

static FileStatus status(Store *store, Visit *visit, const char *path) {
  HubRepository *repository;
  HubEntry *entry;
  Error error;
  if (!find((HubStore *)store, visit, path, &repository, &entry, &error)) {
    error_wrap(&error, "%s", path);
    return remote_failure(visit, &error);
  }
  if (!entry) return (FileStatus){.kind = PATH_ABSENT, .system_error = ENOENT};
  FileStatus found = remote_status(entry->kind, path, entry->size);
  memcpy(found.commit, repository->commit, sizeof found.commit);
  if (entry->version.size) memcpy(found.version, entry->version.data, entry->version.size);
  return found;
}

static bool list(Store *store, Visit *visit, const char *folder, Arena *arena, Strings *names,
                 Error *error) {
  HubRepository *repository;
  HubEntry *entry;
  if (!find((HubStore *)store, visit, folder, &repository, &entry, error))
    return fail_within(error, "%s", folder);
  if (!entry || entry->kind != PATH_FOLDER)
    return fail_errno(error, entry ? ENOTDIR : ENOENT, "list this folder", folder);
  if (!hub_repository_list(repository, entry, error)) return fail_within(error, "%s", folder);
  for (size_t i = 0; i < entry->names.count; i++)
    if (!APPEND(arena, *names, entry->names.items[i], error)) return false;
  return true;
}

static bool locate(RemoteStore *remote, const StoredFile *file, Arena *arena, FileSource *source,
                   Error *error) {
  HubSettings *settings = hub_settings_copy(((HubStore *)remote)->settings, arena, error);
  const char *clean = settings ? path_clean(arena, text_of(file->path), error) : NULL;
  if (!clean) return false;
  HubName name = url_hub_name(text_of(clean));
  *source = (FileSource){.url = hub_file_url(settings, name, file->status.commit, arena, error),
                         .service = hub_service(settings),
                         .is_redirected = true};
  return source->url;
}

void hub_store_init(HubStore *store, Segments *segments) {
  *store = (HubStore){0};
  remote_store_init(&store->remote, "hf://", segments, locate);
  store->remote.store.status = status;
  store->remote.store.list = list;
}

void hub_store_destroy(HubStore *store) { arena_free(&store->arena); }
