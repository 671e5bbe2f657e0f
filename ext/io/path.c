#include "io/path.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

PathKind path_kind(const char *path) {
  struct stat status;
  if (stat(path, &status) == 0)
    return S_ISREG(status.st_mode) ? PATH_FILE : S_ISDIR(status.st_mode) ? PATH_FOLDER : PATH_OTHER;
  if (lstat(path, &status) == 0) return PATH_OTHER;
  return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG || errno == ELOOP
             ? PATH_ABSENT
             : PATH_DENIED;
}

PathKind path_kind_of(Text stem, const char *suffix) {
  char path[PATH_MAX];
  if (stem.size + strlen(suffix) >= sizeof path) return PATH_ABSENT;
  snprintf(path, sizeof path, "%.*s%s", (int)stem.size, stem.data, suffix);
  return path_kind(path);
}

Text path_base(Text path) {
  size_t at = path.size;
  while (at && path.data[at - 1] != '/') at--;
  return text_from(path, at);
}

Text path_folder(Text path) {
  size_t size = path.size - path_base(path).size;
  return size == 0 ? TEXT(".") : text_head(path, size > 1 ? size - 1 : 1);
}

const char *path_join(Arena *arena, Text folder, Text name, Error *error) {
  if (text_is(folder, ".")) return path_with(arena, name, "", error);
  return arena_printf(arena, error, "%.*s%s%.*s", (int)folder.size, folder.data,
                      text_ends(folder, "/") ? "" : "/", (int)name.size, name.data);
}

const char *path_with(Arena *arena, Text stem, const char *suffix, Error *error) {
  return arena_printf(arena, error, "%.*s%s", (int)stem.size, stem.data, suffix);
}

const char *path_clean(Arena *arena, Text path, Error *error) {
  const char *home = text_is(path, "~") || text_starts(path, "~/") ? getenv("HOME") : NULL;
  if (home) path = text_from(path, 1);
  char *clean = arena_printf(arena, error, "%s%.*s", home ? home : "", (int)path.size, path.data);
  if (!clean || !*clean) return clean;
  size_t root = *clean == '/', size = root;
  for (const char *part = clean; *part;) {
    size_t length = strcspn(part, "/");
    // "./~" is a folder named "~", and must stay so when it is given back as a source.
    bool guards_tilde = size == 0 && !strncmp(part, "./~", 3) && strchr("/", part[3]);
    if (length && (length != 1 || *part != '.' || guards_tilde)) {
      if (size > root) clean[size++] = '/';
      memmove(clean + size, part, length);
      size += length;
    }
    part += length + (part[length] == '/');
  }
  if (size == 0) clean[size++] = '.';
  clean[size] = '\0';
  return clean;
}

bool path_drop_shard(Text *path, uint64_t *count) {
  Text rest = *path, total = text_drop_digits(&rest);
  if (total.size < 5 || !text_drop(&rest, "-of-")) return false;
  if (text_drop_digits(&rest).size < 5 && !text_drop(&rest, "?????")) return false;
  if (!text_drop(&rest, "-") || !text_take_number(&total, count)) return false;
  *path = rest;
  return true;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool list_folder(Arena *arena, const char *folder, Strings *names, Error *error) {
  *names = (Strings){0};
  DIR *listing = opendir(folder);
  if (!listing) return fail_errno(error, errno, "list it", folder);
  bool ok = true;
  for (struct dirent *entry; ok && (errno = 0, entry = readdir(listing));) {
    Text name = text_of(entry->d_name);
    if (text_is(name, ".") || text_is(name, "..")) continue;
    ok = arena_text(arena, name, &name, error) && APPEND(arena, *names, name.data, error);
  }
  if (ok && errno) ok = fail_errno(error, errno, "list it", folder);
  closedir(listing);
  if (ok && names->count) qsort(names->items, names->count, sizeof(char *), compare_names);
  return ok;
}

static bool enter_folder(FolderCache *cache, Text folder, Error *error) {
  if (cache->folder && text_is(folder, cache->folder)) return true;
  arena_free(&cache->arena);
  cache->folder = NULL;
  cache->names = (Strings){0};
  const char *path = path_with(&cache->arena, folder, "", error);
  if (!path) return false;
  if (path_kind(path) == PATH_FOLDER && !list_folder(&cache->arena, path, &cache->names, error))
    return false;
  cache->folder = path;
  return true;
}

bool folder_names(FolderCache *cache, Text folder, Text prefix, Strings *names, Error *error) {
  if (!enter_folder(cache, folder, error)) return false;
  const char **all = cache->names.items;
  size_t first = 0, count = 0;
  for (size_t end = cache->names.count; first < end;) {
    size_t middle = (first + end) / 2;
    if (text_compare(text_of(all[middle]), prefix) < 0)
      first = middle + 1;
    else
      end = middle;
  }
  while (first + count < cache->names.count &&
         !strncmp(all[first + count], prefix.data, prefix.size))
    count++;
  *names = (Strings){.items = count ? all + first : NULL, .count = count};
  return true;
}

bool list_shards(FolderCache *cache, Arena *arena, Text stem, Strings *paths, Error *error) {
  Text base = path_base(stem), start = text_of(path_with(arena, base, "-", error));
  Strings names;
  if (!start.data || !folder_names(cache, path_folder(stem), start, &names, error)) return false;
  for (size_t i = 0; i < names.count; i++) {
    Text name = text_of(names.items[i]);
    uint64_t count;
    if (!path_drop_shard(&name, &count) || name.size != base.size) continue;
    const char *path = path_with(arena, stem, names.items[i] + base.size, error);
    if (!path || !APPEND(arena, *paths, path, error)) return false;
  }
  return true;
}

bool path_stays_inside(Text path) {
  return path.size && !memchr(path.data, 0, path.size) && !text_starts(path, "/") &&
         !text_is(path, "..") && !text_starts(path, "../") && !text_ends(path, "/..") &&
         !text_contains(path, "/../");
}
