#include "io/permissions.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/json.h"
#include "io/path.h"

static bool add_folder(Arena *arena, const json_t *item, Strings *folders, Error *error) {
  Text typed = json_text(item);
  if (typed.size == 0 || strlen(typed.data) != typed.size)
    return misuse(error, "`folders` must be a list of paths");
  const char *path = path_clean(arena, typed, error);
  if (!path) return false;
  char resolved[PATH_MAX];
  if (!realpath(path, resolved)) return fail_errno(error, errno, "find this folder", path);
  const char *kept = path_with(arena, text_of(resolved), "", error);
  return kept && APPEND(arena, *folders, kept, error);
}

static bool read_setting(Permissions *asked, const char *key, const json_t *value, Error *error) {
  bool is_allowed;
  if (!strcmp(key, "write") && json_read_flag(value, &is_allowed)) {
    asked->forbids_writing = !is_allowed;
  } else if (!strcmp(key, "remote") && json_read_flag(value, &is_allowed)) {
    asked->forbids_remote = !is_allowed;
  } else if (!strcmp(key, "folders") && json_is_array(value)) {
    asked->is_confined = true;
    for (size_t i = 0; i < json_array_size(value); i++)
      if (!add_folder(&asked->arena, json_array_get(value, i), &asked->folders, error))
        return false;
  } else {
    return misuse(error,
                  "the setting '%s' is unknown, or has the wrong type: there are folders (a list "
                  "of paths), write and remote (true or false)",
                  shown(text_of(key)).text);
  }
  return true;
}

static bool read_settings(Permissions *asked, Text json, Error *error) {
  json_t *object = json_parse(text_without_bom(json), error);
  if (!object) return false;
  bool ok = json_is_object(object) ||
            misuse(error, "a JSON object is needed, such as '{\"write\": false}'");
  const char *key;
  json_t *value;
  json_object_foreach(object, key, value) ok = ok && read_setting(asked, key, value, error);
  json_decref(object);
  return ok;
}

static Reach reach_of_resolved(const Permissions *permissions, const char *resolved) {
  Reach reach = permissions->is_confined ? REACH_OUTSIDE : REACH_INSIDE;
  for (size_t i = 0; i < permissions->folders.count; i++) {
    Text folder = text_of(permissions->folders.items[i]);
    if (path_is_within(text_of(resolved), folder)) return REACH_INSIDE;
    if (path_is_within(folder, text_of(resolved))) reach = REACH_ABOVE;
  }
  return reach;
}

// Adds to `both` those of `own`'s folders that `other` allows too.
static bool add_allowed(Permissions *both, const Permissions *own, const Permissions *other,
                        Error *error) {
  for (size_t i = 0; i < own->folders.count; i++) {
    const char *folder = own->folders.items[i];
    if (reach_of_resolved(other, folder) != REACH_INSIDE) continue;
    if (reach_of_resolved(both, folder) == REACH_INSIDE) continue;
    const char *copy = path_with(&both->arena, text_of(folder), "", error);
    if (!copy || !APPEND(&both->arena, both->folders, copy, error)) return false;
  }
  return true;
}

bool permissions_narrow(Permissions *permissions, Text json, Error *error) {
  Permissions asked = {0};
  bool ok = read_settings(&asked, json, error);
  Permissions both = {.is_confined = permissions->is_confined || asked.is_confined,
                      .forbids_writing = permissions->forbids_writing || asked.forbids_writing,
                      .forbids_remote = permissions->forbids_remote || asked.forbids_remote};
  ok = ok && add_allowed(&both, permissions, &asked, error);
  ok = ok && add_allowed(&both, &asked, permissions, error);
  permissions_free(&asked);
  permissions_free(ok ? permissions : &both);
  if (ok) *permissions = both;
  return ok;
}

static bool put_settings(const Permissions *permissions, json_t *object, Error *error) {
  if (permissions->is_confined) {
    json_t *folders = json_child(object, "folders", json_array(), error);
    if (!folders) return false;
    for (size_t i = 0; i < permissions->folders.count; i++)
      if (!json_push(folders, json_of_text(text_of(permissions->folders.items[i])), error))
        return false;
  }
  return json_put(object, "write", json_boolean(!permissions->forbids_writing), error) &&
         json_put(object, "remote", json_boolean(!permissions->forbids_remote), error);
}

bool permissions_describe(const Permissions *permissions, Buffer *out, Error *error) {
  json_t *object = json_object();
  if (put_settings(permissions, object, error)) return json_write(out, object, error);
  json_decref(object);
  return false;
}

void permissions_free(Permissions *permissions) { arena_free(&permissions->arena); }

// What doesn't exist is judged by the nearest folder above it that does.
static Reach reach_of(const Permissions *permissions, Text path) {
  char spelt[PATH_MAX], resolved[PATH_MAX];
  if (path.size >= sizeof spelt) return REACH_OUTSIDE;
  for (bool is_whole = true;; is_whole = false) {
    memcpy(spelt, path.data, path.size);
    spelt[path.size] = '\0';
    if (realpath(spelt, resolved)) {
      Reach reach = reach_of_resolved(permissions, resolved);
      return reach == REACH_ABOVE && !is_whole ? REACH_OUTSIDE : reach;
    }
    // A broken link may lead anywhere, and that it is broken is itself a fact about that place.
    struct stat link;
    if (lstat(spelt, &link) == 0) return REACH_OUTSIDE;
    Text folder = path_folder(path);
    if (text_equal(folder, path)) return REACH_OUTSIDE;
    path = folder;
  }
}

Reach permissions_reach(const Permissions *permissions, const char *path) {
  if (!permissions->is_confined) return REACH_INSIDE;
  // "private/../models" would tell, by working or not, whether there is a folder "private".
  for (const char *up = path; (up = strstr(up, "/..")); up++) {
    Text before = {path, (size_t)(up - path)};
    bool climbs = up[3] == '/' || up[3] == '\0';
    if (!climbs || before.size == 0 || text_is(path_base(before), "..")) continue;
    if (reach_of(permissions, before) == REACH_OUTSIDE) return REACH_OUTSIDE;
  }
  return reach_of(permissions, text_of(path));
}
