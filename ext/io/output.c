#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/bounds.h"
#include "io/path.h"

enum { GATHERED_BYTES = 256 * KIB, WRITEBACK_BYTES = 16 * MIB };

static const char *spare_name(Arena *arena, const char *path, const char *suffix, Error *error) {
  static atomic_uint serial;
  Text folder = path_folder(text_of(path)), base = path_base(text_of(path));
  base.size = min_u64(base.size, 128);
  return arena_printf(arena, error, "%.*s/.%.*s.%lx-%x-%x%s", (int)folder.size, folder.data,
                      (int)base.size, base.data, (long)time(NULL), (unsigned)getpid(), serial++,
                      suffix);
}

Output *publication_create(Publication *publication, const char *target, Error *error) {
  Arena *arena = publication->arena;
  Output *output = NEW(arena, Output, 1, error);
  const char *temporary = output ? spare_name(arena, target, ".tmp", error) : NULL;
  if (!temporary) return NULL;
  *output = (Output){.host = publication->host, .target = target, .descriptor = -1};
  if (!APPEND(arena, publication->outputs, output, error)) return NULL;
  // A private file that is overwritten must not become readable by others.
  struct stat old;
  mode_t mode = stat(target, &old) == 0 ? old.st_mode & 0666 : 0666;
  output->descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (output->descriptor < 0) return fail_errno(error, errno, "create it", target), NULL;
  output->temporary = temporary;
  return output;
}

// Keeps the disk busy while we read, and the final fsync, which can't be interrupted, short.
static void start_writeback(Output *output, uint64_t end) {
  if (end < output->queued + WRITEBACK_BYTES) return;
#ifdef __linux__
  sync_file_range(output->descriptor, (off_t)output->queued, (off_t)(end - output->queued),
                  SYNC_FILE_RANGE_WRITE);
#endif
  output->queued = end;
}

static bool write_at(Output *output, uint64_t offset, const char *bytes, size_t size,
                     Error *error) {
  while (size) {
    if (!host_proceed(output->host, error)) return false;
    ssize_t wrote = pwrite(output->descriptor, bytes, min_u64(size, GATHERED_BYTES), (off_t)offset);
    if (wrote < 0 && errno == EINTR) continue;
    if (wrote <= 0) return fail_errno(error, wrote ? errno : ENOSPC, "write it", output->target);
    bytes += wrote;
    offset += (uint64_t)wrote;
    size -= (size_t)wrote;
  }
  start_writeback(output, offset);
  return true;
}

static bool flush(Output *output, Error *error) {
  size_t size = output->pending.size;
  output->pending.size = 0;
  return write_at(output, output->position - size, output->pending.data, size, error);
}

bool output_write(void *context, const void *bytes, size_t size, Error *error) {
  Output *output = context;
  if (output->pending.size + size > GATHERED_BYTES && !flush(output, error)) return false;
  output->position += size;
  if (size > GATHERED_BYTES) return write_at(output, output->position - size, bytes, size, error);
  buffer_add(&output->pending, bytes, size);
  return buffer_ok(&output->pending, error);
}

bool output_write_buffer(Output *output, const Buffer *buffer, Error *error) {
  return buffer_ok(buffer, error) && output_write(output, buffer->data, buffer->size, error);
}

bool output_seek(Output *output, uint64_t position, Error *error) {
  if (!flush(output, error)) return false;
  output->position = position;
  return true;
}

static bool finish(Output *output, Error *error) {
  if (!flush(output, error)) return false;
  if (fsync(output->descriptor)) return fail_errno(error, errno, "write it", output->target);
  int status = close(output->descriptor);
  output->descriptor = -1;
  return status == 0 || fail_errno(error, errno, "write it", output->target);
}

static bool sync_folder(Arena *arena, const char *member, Error *error) {
  const char *path = path_with(arena, path_folder(text_of(member)), "", error);
  if (!path) return false;
  int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // Some network file systems can't sync a folder, and say so with EINVAL.
  bool ok = (folder >= 0 && (fsync(folder) == 0 || errno == EINVAL)) ||
            fail_errno(error, errno, "sync it", path);
  if (folder >= 0) close(folder);
  return ok;
}

typedef struct {
  const char *from, *to;
} Move;

// The old files step aside under hidden names, and are deleted only once the new ones are in place.
// In between a reader finds no checkpoint, never a mixed one. A lone file replaces its predecessor
// in one step, with a second link to fall back on.
static bool plan_moves(Publication *publication, const Strings *replaced, Move *moves,
                       Error *error) {
  for (size_t i = 0; i < replaced->count; i++) {
    moves[i].from = replaced->items[i];
    if (!(moves[i].to = spare_name(publication->arena, moves[i].from, ".old", error))) return false;
  }
  for (size_t i = 0; i < publication->outputs.count; i++) {
    const Output *output = publication->outputs.items[i];
    moves[replaced->count + i] = (Move){output->temporary, output->target};
  }
  return true;
}

bool publication_commit(Publication *publication, const Strings *replaced, Error *error) {
  size_t n_moves = replaced->count + publication->outputs.count, done = 0;
  Move *moves = NEW(publication->arena, Move, n_moves, error);
  if (!moves || !plan_moves(publication, replaced, moves, error)) return false;
  for (size_t i = 0; i < publication->outputs.count; i++)
    if (!finish(publication->outputs.items[i], error)) return false;
  publication->host->next_poll_ns = 0;
  if (!host_proceed(publication->host, error)) return false;

  const char *target = moves[n_moves - 1].to;
  bool linked = n_moves == 2 && replaced->count == 1 && !strcmp(moves[0].from, target) &&
                linkat(AT_FDCWD, target, AT_FDCWD, moves[0].to, 0) == 0;
  for (done = linked; done < n_moves && rename(moves[done].from, moves[done].to) == 0;) done++;
  bool ok = done == n_moves ? sync_folder(publication->arena, target, error)
                            : fail_errno(error, errno, "put it in place", target);
  if (ok) {
    for (size_t i = 0; i < replaced->count; i++) unlink(moves[i].to);
  } else if (linked && done == 1) {
    unlink(moves[0].to);
  } else {
    while (done--) rename(moves[done].to, moves[done].from);
  }
  return ok;
}

void publication_end(Publication *publication) {
  for (size_t i = 0; i < publication->outputs.count; i++) {
    Output *output = publication->outputs.items[i];
    if (output->descriptor >= 0) close(output->descriptor);
    if (output->temporary) unlink(output->temporary);
    buffer_free(&output->pending);
  }
}

int lock_folder(Host *host, const char *folder, Error *error) {
  int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return fail_errno(error, errno, "open this folder", folder), -1;
  // Any other failure means a file system without locks, where writers are on their own.
  while (flock(descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    if (!host_proceed(host, error)) {
      close(descriptor);
      return -1;
    }
  }
  return descriptor;
}
