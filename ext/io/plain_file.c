#include "io/plain_file.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "io/path.h"

// One that can't be made shows when the file is opened.
static bool make_folders(const Permissions *permissions, const char *path, Error *error) {
  Arena arena = {0};
  bool ok = true;
  for (const char *end = strchr(path, '/'); ok && end; end = strchr(end + 1, '/')) {
    const char *folder = path_with(&arena, (Text){path, (size_t)(end + 1 - path)}, "", error);
    ok = folder;
    if (ok && permissions_reach(permissions, folder) == REACH_INSIDE) mkdir(folder, 0777);
  }
  arena_free(&arena);
  return ok;
}

bool plain_file_write(const Permissions *permissions, const char *path, Text data, Error *error) {
  if (!permissions_allow_writing(permissions, path, error)) return false;
  if (!make_folders(permissions, path, error)) return false;
  // A new folder may have opened a way out, through a `..` that follows it.
  if (!permissions_allow_writing(permissions, path, error)) return false;
  FILE *file = fopen(path, "wbe");
  if (!file) return fail_errno(error, errno, "write it", path);
  bool is_written = fwrite(data.data, 1, data.size, file) == data.size;
  bool is_closed = fclose(file) == 0;
  return (is_written && is_closed) || fail_errno(error, errno, "write it", path);
}
