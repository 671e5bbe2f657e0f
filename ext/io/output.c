#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/bounds.h"

enum { GATHERED_BYTES = 256 * KIB, WRITEBACK_BYTES = 2 * MIB };

bool output_create(Output *output, const char *path, unsigned mode, Error *error) {
  output->descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (output->descriptor < 0) return fail_errno(error, errno, "create it", output->target);
  output->temporary = path;
  return true;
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
    if (!workers_proceed(output->workers, error)) return false;
    ssize_t wrote = pwrite(output->descriptor, bytes, size, (off_t)offset);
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

// Writes end on multiples of GATHERED_BYTES, since the page cache then takes them in large pages.
bool output_write(void *context, const void *bytes, size_t size, Error *error) {
  Output *output = context;
  for (const char *next = bytes; size;) {
    size_t room = GATHERED_BYTES - output->position % GATHERED_BYTES;
    size_t step = min_u64(size, room);
    output->position += step;
    if (step == GATHERED_BYTES) {
      if (!write_at(output, output->position - step, next, step, error)) return false;
    } else {
      buffer_add(&output->pending, next, step);
      if (!buffer_ok(&output->pending, error)) return false;
      if (step == room && !flush(output, error)) return false;
    }
    next += step;
    size -= step;
  }
  return true;
}

bool output_write_buffer(Output *output, const Buffer *buffer, Error *error) {
  return buffer_ok(buffer, error) && output_write(output, buffer->data, buffer->size, error);
}

bool output_reserve(Output *output, uint64_t size, Error *error) {
#ifdef __linux__
  // Any other failure only says that the file system takes no such advice.
  bool is_refused = fallocate(output->descriptor, 0, 0, (off_t)min_u64(size, INT64_MAX)) != 0;
  if (is_refused && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
    return fail_errno(error, errno, "write it", output->target);
#else
  (void)output;
  (void)size;
  (void)error;
#endif
  return true;
}

bool output_seek(Output *output, uint64_t position, Error *error) {
  if (!flush(output, error)) return false;
  output->position = position;
  return true;
}

bool output_close(Output *output, Error *error) {
  if (output->descriptor < 0) return true;
  if (!flush(output, error)) return false;
  if (fsync(output->descriptor)) return fail_errno(error, errno, "write it", output->target);
  buffer_free(&output->pending);
  int descriptor = output->descriptor;
  output->descriptor = -1;
  return close(descriptor) == 0 || fail_errno(error, errno, "write it", output->target);
}

void output_abandon(Output *output) {
  if (output->descriptor >= 0) close(output->descriptor);
  output->descriptor = -1;
  buffer_free(&output->pending);
}
