#include "io/file_access.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/xattr.h>

static const char acl_attribute[] = "system.posix_acl_access";

static bool read_acl(const char *path, Arena *arena, Text *acl, Error *error) {
  ssize_t size = getxattr(path, acl_attribute, NULL, 0);
  if (size <= 0) return true;
  char *bytes = NEW(arena, char, (size_t)size, error);
  if (!bytes) return false;
  size = getxattr(path, acl_attribute, bytes, (size_t)size);
  if (size < 0) return fail_errno(error, errno, "read its permissions", path);
  *acl = (Text){bytes, (size_t)size};
  return true;
}

// A new file may have inherited a list from its folder, which the old one didn't have.
static bool write_acl(int descriptor, Text acl) {
  if (acl.size) return fsetxattr(descriptor, acl_attribute, acl.data, acl.size, 0) == 0;
  return fgetxattr(descriptor, acl_attribute, NULL, 0) <= 0 ||
         fremovexattr(descriptor, acl_attribute) == 0;
}
#else
#define read_acl(path, arena, acl, error) true
#define write_acl(descriptor, acl) true
#endif

static bool read_access(const char *path, Arena *arena, FileAccess *access, Error *error) {
  struct stat info;
  if (stat(path, &info)) return fail_errno(error, errno, "read its permissions", path);
  *access = (FileAccess){.owner = info.st_uid, .group = info.st_gid, .mode = info.st_mode & 0777};
  return read_acl(path, arena, &access->acl, error);
}

// For when the group or the list can't be kept: its members may then count as others, and others
// as members, so both get only what both had. A list may shut anyone out, so it leaves them none.
static void forget_group(FileAccess *access) {
  mode_t shared = access->acl.size ? 0 : (access->mode >> 3) & access->mode & S_IRWXO;
  access->mode = (access->mode & S_IRWXU) | shared << 3 | shared;
  access->acl = (Text){0};
}

bool access_in_common(const Strings *paths, Arena *arena, FileAccess *access, Error *error) {
  assert(paths->count > 0);
  if (!read_access(paths->items[0], arena, access, error)) return false;
  for (size_t i = 1; i < paths->count; i++) {
    FileAccess other;
    if (!read_access(paths->items[i], arena, &other, error)) return false;
    if (other.group != access->group || !text_equal(other.acl, access->acl)) {
      forget_group(access);
      forget_group(&other);
    }
    access->mode &= other.mode;
  }
  return true;
}

bool access_apply(const FileAccess *access, int descriptor, const char *label, Error *error) {
  FileAccess given = *access;
  // Only root may keep another user's file theirs.
  bool keeps_group = fchown(descriptor, given.owner, given.group) == 0 ||
                     fchown(descriptor, (uid_t)-1, given.group) == 0;
  if (!keeps_group) forget_group(&given);
  if (!write_acl(descriptor, given.acl)) given.mode &= S_IRWXU;
  if (fchmod(descriptor, given.mode) == 0) return true;
  // Some file systems have one mode for all their files, which then is no wider than the old one.
  int reason = errno;
  struct stat info;
  bool is_as_private = fstat(descriptor, &info) == 0 && !(info.st_mode & 0077 & ~access->mode);
  return is_as_private || fail_errno(error, reason, "set its permissions", label);
}

bool access_apply_at(const FileAccess *access, const char *path, const char *label, Error *error) {
  int descriptor = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0) return fail_errno(error, errno, "set its permissions", label);
  bool ok = access_apply(access, descriptor, label, error);
  close(descriptor);
  return ok;
}
