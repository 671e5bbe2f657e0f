#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/bounds.h"

enum { GATHERED_BYTES = 256 * KIB, WRITEBACK_BYTES = 2 * MIB };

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

bool output_sync(Output *output, Error *error) {
  if (!flush(output, error)) return false;
  return fsync(output->descriptor) == 0 || fail_errno(error, errno, "write it", output->target);
}
