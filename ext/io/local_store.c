#include "io/local_store.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bounds.h"
#include "io/path.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

enum { BLOCK_BYTES = 2 * KIB, LARGEST_READ = 4 * MIB };

enum { FEWEST_OPEN_FILES = 32, PARTS_OF_THE_LIMIT = 4 };

// An open file. It may be closed whenever it has no readers.
typedef struct Handle {
  StoredFile *file;
  int descriptor;
  atomic_uint readers;
  TAILQ_ENTRY(Handle) link;
} Handle;

static FileStatus status_of(const struct stat *info) {
  FileStatus status = {.kind = PATH_OTHER,
                       .modified_seconds = info->st_mtim.tv_sec,
                       .modified_ns = info->st_mtim.tv_nsec,
                       .changed_seconds = info->st_ctim.tv_sec,
                       .changed_ns = info->st_ctim.tv_nsec,
                       .identity = {(uint64_t)info->st_dev, info->st_ino},
                       .withheld = ~info->st_mode & (S_IRWXG | S_IRWXO)};
  if (S_ISDIR(info->st_mode)) status.kind = PATH_FOLDER;
  if (S_ISREG(info->st_mode)) {
    status.kind = PATH_FILE;
    status.size = (uint64_t)info->st_size;
  }
  return status;
}

FileStatus local_status(const char *path) {
  struct stat info;
  if (stat(path, &info) == 0) return status_of(&info);
  int reason = errno;
  bool is_absent =
      reason == ENOENT || reason == ENOTDIR || reason == ENAMETOOLONG || reason == ELOOP;
  FileStatus status = {.kind = is_absent ? PATH_ABSENT : PATH_DENIED, .system_error = reason};
  if (lstat(path, &info) == 0) status.kind = PATH_OTHER;
  return status;
}

static FileStatus get_status(Store *store, Visit *visit, const char *path) {
  (void)visit;
  if (permissions_reach(((LocalStore *)store)->permissions, path) == REACH_OUTSIDE)
    return (FileStatus){.kind = PATH_DENIED, .system_error = ERRNO_RESTRICTED};
  return local_status(path);
}

static bool read_names(DIR *listing, const char *folder, Arena *arena, Strings *names,
                       Error *error) {
  for (;;) {
    errno = 0;
    const struct dirent *entry = readdir(listing);
    if (!entry) return errno == 0 || fail_errno(error, errno, "list it", folder);
    Text name = text_of(entry->d_name);
    if (text_is(name, ".") || text_is(name, "..")) continue;
    if (!arena_text(arena, name, &name, error)) return false;
    if (!APPEND(arena, *names, name.data, error)) return false;
  }
}

static bool list(Store *store, Visit *visit, const char *folder, Arena *arena, Strings *names,
                 Error *error) {
  (void)visit;
  if (permissions_reach(((LocalStore *)store)->permissions, folder) != REACH_INSIDE)
    return fail_errno(error, ERRNO_RESTRICTED, "list it", folder);
  // Names are of no use in a folder that may not be entered.
  DIR *listing = faccessat(AT_FDCWD, folder, X_OK, AT_EACCESS) == 0 ? opendir(folder) : NULL;
  if (!listing) return fail_errno(error, errno, "list it", folder);
  bool ok = read_names(listing, folder, arena, names, error);
  closedir(listing);
  return ok;
}

static const char *resolve(Store *store, const char *path, Arena *arena, Error *error) {
  char resolved[PATH_MAX];
  if (permissions_reach(((LocalStore *)store)->permissions, path) == REACH_OUTSIDE)
    error_from_errno(error, ERRNO_RESTRICTED, "open it", path);
  else if (!realpath(path, resolved))
    error_from_errno(error, errno, "open it", path);
  else
    return path_with(arena, text_of(resolved), "", error);
  return NULL;
}

static bool is_same_version(int descriptor, const StoredFile *file) {
  struct stat info;
  if (fstat(descriptor, &info)) return false;
  FileStatus status = status_of(&info);
  return status_equal(&status, &file->status);
}

static Handle *open_handle(StoredFile *file, Error *error) {
  // O_NONBLOCK: a pipe may have taken the file's place since it was seen.
  int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) {
    if (errno == ENOENT)
      fail_changed(error, file->path);
    else
      error_from_errno(error, errno, "open it", file->path);
    return NULL;
  }
  Handle *handle = NULL;
  if (is_same_version(descriptor, file))
    handle = allocate(sizeof *handle, error);
  else
    fail_changed(error, file->path);
  if (handle)
    *handle = (Handle){.file = file, .descriptor = descriptor};
  else
    close(descriptor);
  return handle;
}

static void free_handle(Handle *handle) {
  if (handle) close(handle->descriptor);
  free(handle);
}

// Under the lock.
static void detach(LocalStore *local, Handle *handle) {
  assert(handle->readers == 0);
  TAILQ_REMOVE(&local->open_files, handle, link);
  local->n_open_files--;
  handle->file->handle = NULL;
}

// A new descriptor is the lowest free one, so it shows whether the process has many to spare. Its
// own must stay low enough for select().
static bool can_spare(int new_descriptor) {
  struct rlimit limit;
  if (new_descriptor >= FD_SETSIZE / 2 || getrlimit(RLIMIT_NOFILE, &limit)) return false;
  return (rlim_t)new_descriptor < limit.rlim_cur / PARTS_OF_THE_LIMIT;
}

// Under the lock. Each tensor of a distributed checkpoint lies in every rank's file, so more than
// the fewest stay open if they can.
static bool has_room(LocalStore *local, int new_descriptor) {
  if (local->n_open_files < FEWEST_OPEN_FILES)
    local->is_full = false;
  else if (!local->is_full)
    local->is_full = !can_spare(new_descriptor);
  return !local->is_full;
}

// Under the lock. Returns the handle that had to make room, if any.
static Handle *attach(LocalStore *local, Handle *handle) {
  Handle *idle = has_room(local, handle->descriptor) ? NULL : TAILQ_FIRST(&local->open_files);
  while (idle && idle->readers) idle = TAILQ_NEXT(idle, link);
  if (idle) detach(local, idle);
  TAILQ_INSERT_TAIL(&local->open_files, handle, link);
  local->n_open_files++;
  handle->file->handle = handle;
  return idle;
}

// Counts a reader of the file's handle. If it has none, it takes over `fresh`, which may be NULL.
static Handle *pin_open(LocalStore *local, StoredFile *file, Handle *fresh) {
  pthread_mutex_lock(&local->lock);
  Handle *unwanted = fresh && !file->handle ? attach(local, fresh) : fresh;
  Handle *handle = file->handle;
  if (handle) {
    TAILQ_REMOVE(&local->open_files, handle, link);
    TAILQ_INSERT_TAIL(&local->open_files, handle, link);
    handle->readers++;
  }
  pthread_mutex_unlock(&local->lock);
  free_handle(unwanted);
  return handle;
}

// Opening may be slow, so it is done outside the lock, and another thread may get there first.
static Handle *pin(LocalStore *local, StoredFile *file, Error *error) {
  Handle *handle = pin_open(local, file, NULL);
  if (handle) return handle;
  Handle *fresh = open_handle(file, error);
  return fresh ? pin_open(local, file, fresh) : NULL;
}

static bool read_range(LocalStore *local, const Handle *handle, ReadRange range, Error *error) {
  for (size_t done = 0; done < range.size;) {
    if (!workers_proceed(local->workers, error)) return false;
    ssize_t got = pread(handle->descriptor, (char *)range.out + done,
                        min_u64(range.size - done, LARGEST_READ), (off_t)(range.offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) return fail_errno(error, errno, "read it", handle->file->path);
    if (got == 0) return fail_changed(error, handle->file->path);
    done += (size_t)got;
  }
  return true;
}

static bool read_ranges(Store *store, StoredFile *file, const ReadRange *ranges, size_t count,
                        Error *error) {
  LocalStore *local = (LocalStore *)store;
  Handle *handle = pin(local, file, error);
  if (!handle) return false;
  bool ok = true;
  for (size_t i = 0; ok && i < count; i++) ok = read_range(local, handle, ranges[i], error);
  handle->readers--;
  return ok;
}

// The kernel then reads further ahead of us from the disk.
static void expect(Store *store, StoredFile *file, uint64_t offset, uint64_t size) {
#ifdef POSIX_FADV_SEQUENTIAL
  if (size < LARGEST_READ) return;
  Error left_to_the_read;
  Handle *handle = pin((LocalStore *)store, file, &left_to_the_read);
  if (!handle) return;
  posix_fadvise(handle->descriptor, (off_t)offset, (off_t)size, POSIX_FADV_SEQUENTIAL);
  handle->readers--;
#else
  (void)store, (void)file, (void)offset, (void)size;
#endif
}

static bool confirm(Store *store, StoredFile *file, Error *error) {
  Handle *handle = pin((LocalStore *)store, file, error);
  if (!handle) return false;
  bool is_same = is_same_version(handle->descriptor, file);
  handle->readers--;
  return is_same || fail_changed(error, file->path);
}

static void close_file(Store *store, StoredFile *file) {
  LocalStore *local = (LocalStore *)store;
  pthread_mutex_lock(&local->lock);
  Handle *handle = file->handle;
  if (handle) detach(local, handle);
  pthread_mutex_unlock(&local->lock);
  free_handle(handle);
}

void local_store_init(LocalStore *local, Workers *workers, const Permissions *permissions) {
  *local = (LocalStore){.store = {.scheme = "",
                                  .block_bytes = BLOCK_BYTES,
                                  .status = get_status,
                                  .list = list,
                                  .resolve = resolve,
                                  .read = read_ranges,
                                  .expect = expect,
                                  .confirm = confirm,
                                  .close = close_file},
                        .workers = workers,
                        .permissions = permissions,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
  TAILQ_INIT(&local->open_files);
}

void local_store_destroy(LocalStore *local) {
  assert(local->n_open_files == 0);
  pthread_mutex_destroy(&local->lock);
}
