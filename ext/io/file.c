#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#include "base/bounds.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

enum { MAX_OPEN_FILES = 32, LARGEST_READ = 4 * MIB };

static FileStamp stamp_of(const struct stat *status) {
  return (FileStamp){(uint64_t)status->st_dev, status->st_ino, (uint64_t)status->st_size,
                     status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
}

static bool has_stamp(const File *file, const struct stat *status) {
  FileStamp stamp = stamp_of(status);
  return memcmp(&stamp, &file->stamp, sizeof stamp) == 0;
}

void file_init(File *file, Host *host, const char *path) {
  *file = (File){.host = host, .path = path, .descriptor = -1};
  struct stat status;
  if (stat(path, &status)) {
    file->stat_errno = errno;
    return;
  }
  file->stamp = stamp_of(&status);
  file->is_regular = S_ISREG(status.st_mode);
  file->size = file->is_regular ? file->stamp.size : 0;
}

void file_init_memory(File *file, Host *host, const char *path, Text bytes) {
  *file = (File){.host = host,
                 .path = path,
                 .memory = (const uint8_t *)(bytes.data ? bytes.data : ""),
                 .size = bytes.size,
                 .is_regular = true,
                 .descriptor = -1};
}

static void close_descriptor(File *file) {
  close(file->descriptor);
  file->descriptor = -1;
  TAILQ_REMOVE(&file->host->open_files, file, link);
  file->host->n_open_files--;
}

void file_close(File *file) {
  if (file->descriptor >= 0) close_descriptor(file);
}

const char *file_label(const File *file) { return file->path ? file->path : "BLOB"; }

static bool changed(const File *file, Error *error) {
  error_set(error, FAULT_CHANGED, "it was changed, replaced or deleted while it was being read");
  return fail_within(error, "%s", file->path);
}

static bool file_usable(const File *file, Error *error) {
  if (file->stat_errno == ENOENT)
    error_set(error, FAULT_MISSING_SHARD, "this file is missing");
  else if (file->stat_errno)
    return fail_errno(error, file->stat_errno, "open it", file->path);
  else if (!file->is_regular)
    error_set(error, FAULT_UNREADABLE, "it is a folder, a pipe or a device, not a regular file");
  else
    return true;
  return fail_within(error, "%s", file->path);
}

static bool open_descriptor(File *file, Error *error) {
  Host *host = file->host;
  File *idle = host->n_open_files >= MAX_OPEN_FILES ? TAILQ_FIRST(&host->open_files) : NULL;
  while (idle && idle->readers) idle = TAILQ_NEXT(idle, link);
  if (idle) close_descriptor(idle);

  // O_NONBLOCK: a pipe may have taken the file's place since it was seen.
  int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0)
    return errno == ENOENT ? changed(file, error) : fail_errno(error, errno, "open it", file->path);
  struct stat status;
  if (fstat(descriptor, &status) || !has_stamp(file, &status)) {
    close(descriptor);
    return changed(file, error);
  }
  file->descriptor = descriptor;
  host->n_open_files++;
  return true;
}

static bool pin(File *file, Error *error) {
  Host *host = file->host;
  pthread_mutex_lock(&host->lock);
  bool ok = true;
  if (file->descriptor >= 0)
    TAILQ_REMOVE(&host->open_files, file, link);
  else
    ok = open_descriptor(file, error);
  if (ok) {
    TAILQ_INSERT_TAIL(&host->open_files, file, link);
    file->readers++;
  }
  pthread_mutex_unlock(&host->lock);
  return ok;
}

static bool read_pinned(File *file, uint64_t offset, size_t size, char *out, Error *error) {
  while (size) {
    if (!host_proceed(file->host, error)) return false;
    ssize_t got = pread(file->descriptor, out, min_u64(size, LARGEST_READ), (off_t)offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return fail_errno(error, errno, "read it", file->path);
    if (got == 0) return changed(file, error);
    out += got;
    offset += (uint64_t)got;
    size -= (size_t)got;
  }
  return true;
}

static bool read_held(File *file, uint64_t offset, size_t size, void *out, Error *error) {
  if (size == 0) return true;
  if (file->memory) {
    memcpy(out, file->memory + offset, size);
    return host_proceed(file->host, error);
  }
  if (!pin(file, error)) return false;
  bool ok = read_pinned(file, offset, size, out, error);
  file->readers--;
  return ok;
}

bool file_holds(File *file, uint64_t offset, uint64_t size, Error *error) {
  if (!file_usable(file, error)) return false;
  if (range_fits(offset, size, file->size)) return true;
  char head[64];
  Text start = {head, min_u64(sizeof head, file->size)};
  if (!read_held(file, 0, start.size, head, error)) return false;
  if (refuse_placeholder(start, error)) fail_truncated(error, add_capped(offset, size), file->size);
  return fail_within(error, "%s", file_label(file));
}

bool file_read(File *file, uint64_t offset, size_t size, void *out, Error *error) {
  return file_holds(file, offset, size, error) && read_held(file, offset, size, out, error);
}

bool file_unchanged(File *file, Error *error) {
  if (file->memory || file->size == 0) return true;
  if (!pin(file, error)) return false;
  struct stat status;
  bool same = fstat(file->descriptor, &status) == 0 && has_stamp(file, &status);
  file->readers--;
  return same || changed(file, error);
}

static bool starts_ignoring_case(Text text, const char *prefix) {
  return text.size >= strlen(prefix) && strncasecmp(text.data, prefix, strlen(prefix)) == 0;
}

bool refuse_placeholder(Text head, Error *error) {
  head = text_trim(text_without_bom(head));
  if (text_starts(head, "version https://git-lfs"))
    return fail(error, FAULT_LFS_POINTER,
                "it is a Git LFS pointer, not the file itself; run `git lfs pull`");
  if (starts_ignoring_case(head, "<!doctype html") || starts_ignoring_case(head, "<html"))
    return fail(error, FAULT_NOT_CHECKPOINT,
                "it is an HTML page, probably saved in place of the download");
  return true;
}
