#include "io/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *scratch_folder(void) {
  const char *folder = getenv("TMPDIR");
  return folder && *folder ? folder : "/tmp";
}

static bool scratch_failed(int reason, Error *error) {
  return fail_errno(error, reason, "keep a scratch file there (TMPDIR picks the folder)",
                    scratch_folder());
}

int scratch_create(Error *error) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/sqlite-tensors-XXXXXX", scratch_folder());
  int scratch = mkostemp(path, O_CLOEXEC);
  if (scratch < 0)
    scratch_failed(errno, error);
  else
    unlink(path);
  return scratch;
}

bool scratch_write(int scratch, uint64_t offset, const void *bytes, size_t size, Error *error) {
  ssize_t wrote = pwrite(scratch, bytes, size, (off_t)offset);
  return wrote == (ssize_t)size || scratch_failed(wrote < 0 ? errno : ENOSPC, error);
}

bool scratch_read(int scratch, uint64_t offset, size_t size, void *out, Error *error) {
  ssize_t got = pread(scratch, out, size, (off_t)offset);
  return got == (ssize_t)size || scratch_failed(got < 0 ? errno : EIO, error);
}
