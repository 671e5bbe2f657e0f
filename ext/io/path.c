#include "io/path.h"

#include <stdlib.h>

Text path_base(Text path) {
  size_t at = path.size;
  while (at && path.data[at - 1] != '/') at--;
  return text_from(path, at);
}

Text path_folder(Text path) {
  size_t size = path.size - path_base(path).size;
  if (size == 0) return TEXT(".");
  if (is_url(path)) return text_head(path, max_u64(size - 1, url_root(path).size));
  // The slash goes, unless it is the root.
  return text_head(path, size > 1 ? size - 1 : 1);
}

static const char *join(Arena *arena, Text folder, Text name, Error *error) {
  return arena_printf(arena, error, "%.*s%s%.*s", (int)folder.size, folder.data,
                      text_ends(folder, "/") ? "" : "/", (int)name.size, name.data);
}

static const char *join_escaped(Arena *arena, Text folder, Text name, Error *error) {
  Buffer escaped = {0};
  url_add_escaped(&escaped, name, "/*=,@:");
  const char *path =
      buffer_ok(&escaped, error) ? join(arena, folder, buffer_text(&escaped), error) : NULL;
  buffer_free(&escaped);
  return path;
}

static bool starts_at_home(Text path) { return text_is(path, "~") || text_starts(path, "~/"); }

const char *path_join(Arena *arena, Text folder, Text name, Error *error) {
  if (is_web_url(folder)) return join_escaped(arena, folder, name, error);
  bool means_more_alone = is_url(name) || starts_at_home(name);
  if (text_is(folder, ".") && !means_more_alone) return path_with(arena, name, "", error);
  return join(arena, folder, name, error);
}

const char *path_with(Arena *arena, Text stem, const char *suffix, Error *error) {
  return arena_printf(arena, error, "%.*s%s", (int)stem.size, stem.data, suffix);
}

// "./~" is a folder named "~", and must stay so when it is given back as a source.
static bool guards_tilde(const char *rest) {
  return strcmp(rest, "./~") == 0 || text_starts(text_of(rest), "./~/");
}

// Drops empty parts and ".", in place.
static void drop_needless_parts(char *path) {
  size_t root_size = path[0] == '/' ? 1 : 0;
  size_t size = root_size;
  for (const char *part = path; *part;) {
    size_t length = strcspn(part, "/");
    bool is_dot = length == 1 && *part == '.';
    bool is_needed = is_dot ? size == 0 && guards_tilde(part) : length > 0;
    if (is_needed) {
      if (size > root_size) path[size++] = '/';
      memmove(path + size, part, length);
      size += length;
    }
    part += length;
    if (*part == '/') part++;
  }
  if (size == 0) path[size++] = '.';
  path[size] = '\0';
}

// Drops "/." and trailing slashes, in place.
static void drop_needless_url_parts(char *path, bool keeps_empty_parts) {
  size_t size = 0;
  for (const char *part = path; *part;) {
    size_t length = 1 + strcspn(part + 1, "/");
    bool is_needless = length == 1 ? !keeps_empty_parts : text_is((Text){part, length}, "/.");
    if (!is_needless) {
      memmove(path + size, part, length);
      size += length;
    }
    part += length;
  }
  while (size && path[size - 1] == '/') size--;
  path[size] = '\0';
}

static const char *clean_url(Arena *arena, Text url, Error *error) {
  char *clean = arena_printf(arena, error, "%.*s", (int)url.size, url.data);
  if (!clean) return NULL;
  for (char *letter = clean; *letter != ':'; letter++) *letter = (char)lower_case(*letter);
  char *host = strchr(clean, ':') + strlen("://");
  drop_needless_url_parts(host + strcspn(host, "/"), !text_starts(text_of(clean), "hf://"));
  return clean;
}

const char *path_clean(Arena *arena, Text path, Error *error) {
  if (is_url(path)) return clean_url(arena, path, error);
  const char *home = starts_at_home(path) ? getenv("HOME") : NULL;
  if (home) path = text_from(path, 1);
  char *clean = arena_printf(arena, error, "%s%.*s", home ? home : "", (int)path.size, path.data);
  if (clean && *clean) drop_needless_parts(clean);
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

bool path_is_within(Text path, Text folder) {
  if (path.size < folder.size || !text_equal(text_head(path, folder.size), folder)) return false;
  return path.size == folder.size || path.data[folder.size] == '/' || text_is(folder, "/");
}

bool path_stays_inside(Text path) {
  if (path.size == 0 || memchr(path.data, 0, path.size)) return false;
  if (text_starts(path, "/") || is_url(path)) return false;
  return !text_is(path, "..") && !text_starts(path, "../") && !text_ends(path, "/..") &&
         !text_contains(path, "/../");
}

bool path_drop_temporary(Text *path) {
  static const char *const endings[] = {".tmp",        ".temp",       ".part",     ".partial",
                                        ".incomplete", ".crdownload", ".download", ".gstmp"};
  for (size_t i = 0; i < COUNT(endings); i++)
    if (text_drop(path, endings[i])) return true;
  return false;
}
