#include "io/permissions.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/json.h"
#include "io/path.h"

static bool add_url(Arena *arena, const char *url, Strings *folders, Error *error) {
  TypedUrl parts = url_take_apart(text_of(url));
  if (parts.host.size == 0 || parts.user.data || parts.query.data)
    return misuse(error, "a URL among `folders` needs a host, and takes no password or query");
  return APPEND(arena, *folders, url, error);
}

static bool add_folder(Arena *arena, const Json *item, Strings *folders, Error *error) {
  Text typed = json_text(item);
  if (typed.size == 0 || strlen(typed.data) != typed.size)
    return misuse(error, "`folders` must be a list of paths");
  const char *path = path_clean(arena, typed, error);
  if (!path) return false;
  if (is_url(typed)) return add_url(arena, path, folders, error);
  char resolved[PATH_MAX];
  if (!realpath(path, resolved)) return fail_errno(error, errno, "find this folder", path);
  const char *kept = path_with(arena, text_of(resolved), "", error);
  return kept && APPEND(arena, *folders, kept, error);
}

static bool read_setting(Permissions *asked, const Json *value, Error *error) {
  bool is_allowed;
  if (text_is(value->key, "write") && json_read_flag(value, &is_allowed)) {
    asked->forbids_writing = !is_allowed;
  } else if (text_is(value->key, "remote") && json_read_flag(value, &is_allowed)) {
    asked->forbids_remote = !is_allowed;
  } else if (text_is(value->key, "folders") && json_is(value, JSON_ARRAY)) {
    asked->is_confined = true;
    for (const Json *item = json_first(value); item; item = item->next)
      if (!add_folder(&asked->arena, item, &asked->folders, error)) return false;
  } else {
    return misuse(error,
                  "the setting '%s' is unknown, or has the wrong type: there are folders (a list "
                  "of paths), write and remote (true or false)",
                  shown(value->key).text);
  }
  return true;
}

static bool read_settings(Permissions *asked, Text json, Error *error) {
  const Json *object = json_parse(text_without_bom(json), &asked->arena, error);
  if (!object) return false;
  if (object->kind != JSON_OBJECT)
    return misuse(error, "a JSON object is needed, such as '{\"write\": false}'");
  for (const Json *setting = json_first(object); setting; setting = setting->next)
    if (!read_setting(asked, setting, error)) return false;
  return true;
}

static Reach reach_of_resolved(const Permissions *permissions, const char *resolved) {
  Reach reach = permissions->is_confined ? REACH_OUTSIDE : REACH_INSIDE;
  for (size_t i = 0; i < permissions->folders.count; i++) {
    Text folder = text_of(permissions->folders.items[i]);
    if (is_url(folder)) continue;
    if (path_is_within(text_of(resolved), folder)) return REACH_INSIDE;
    if (path_is_within(folder, text_of(resolved))) reach = REACH_ABOVE;
  }
  return reach;
}

// A web server may take any of these for a step up, or for a slash beside one.
static bool may_climb(Text path) {
  static const char *const escapes[] = {"%2e", "%2E", "%2f", "%2F", "%5c", "%5C", "%25"};
  for (size_t i = 0; i < COUNT(escapes); i++)
    if (text_contains(path, escapes[i])) return true;
  return text_contains(path, "/..") || text_contains(path, "\\");
}

static bool url_is_within(TypedUrl url, TypedUrl folder) {
  if (!text_equal(url.scheme, folder.scheme) || !text_equal(url.host, folder.host)) return false;
  // A bucket's name may be sent as the first part of a path.
  if (folder.path.size == 0)
    return is_web_url(url.scheme) || url.path.size == 0 || !text_contains(url.path, "/..");
  return path_is_within(url.path, folder.path) && !may_climb(text_from(url.path, folder.path.size));
}

static bool holds_url(const Permissions *permissions, const char *url) {
  for (size_t i = 0; i < permissions->folders.count; i++) {
    Text folder = text_of(permissions->folders.items[i]);
    if (is_url(folder) && url_is_within(url_take_apart(text_of(url)), url_take_apart(folder)))
      return true;
  }
  return !permissions->is_confined;
}

static bool holds_folder(const Permissions *permissions, const char *folder) {
  if (is_url(text_of(folder))) return holds_url(permissions, folder);
  return reach_of_resolved(permissions, folder) == REACH_INSIDE;
}

// Adds to `both` those of `own`'s folders that `other` allows too.
static bool add_allowed(Permissions *both, const Permissions *own, const Permissions *other,
                        Error *error) {
  for (size_t i = 0; i < own->folders.count; i++) {
    const char *folder = own->folders.items[i];
    if (!holds_folder(other, folder) || holds_folder(both, folder)) continue;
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

static bool put_settings(const Permissions *permissions, Json *object, Error *error) {
  if (permissions->is_confined) {
    Json *folders = json_put(object, "folders", json_array(), error);
    if (!folders) return false;
    for (size_t i = 0; i < permissions->folders.count; i++)
      if (!json_push(folders, json_string(text_of(permissions->folders.items[i])), error))
        return false;
  }
  return json_put(object, "write", json_boolean(!permissions->forbids_writing), error) &&
         json_put(object, "remote", json_boolean(!permissions->forbids_remote), error);
}

bool permissions_describe(const Permissions *permissions, Buffer *out, Error *error) {
  Arena scratch = {0};
  Json *object = json_new(&scratch, json_object(), error);
  bool ok = object && put_settings(permissions, object, error);
  if (ok) json_write(out, object);
  arena_free(&scratch);
  return ok && buffer_ok(out, error);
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

bool permissions_allow_url(const Permissions *permissions, const char *url) {
  return !permissions->forbids_remote && holds_url(permissions, url);
}

bool permissions_allow_writing(const Permissions *permissions, const char *path, Error *error) {
  if (permissions->forbids_writing)
    return misuse(error, "this connection is restricted, and may not write");
  return permissions_reach(permissions, path) == REACH_INSIDE ||
         fail_errno(error, ERRNO_RESTRICTED, "write it", path);
}
