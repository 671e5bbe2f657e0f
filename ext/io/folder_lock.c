#include "io/folder_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum { RETRY_NS = 2000000, READER_RETRIES = 500 };

// Any other failure than that it is taken means a file system without locks.
static bool take_lock(Workers *workers, int descriptor, int kind, uint64_t retries, Error *error) {
  while (retries-- && flock(descriptor, kind | LOCK_NB) && errno == EWOULDBLOCK) {
    nanosleep(&(struct timespec){.tv_nsec = RETRY_NS}, NULL);
    if (!workers_proceed(workers, error)) return false;
  }
  return true;
}

int folder_lock(Workers *workers, const char *folder, Error *error) {
  int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) {
    error_from_errno(error, errno, "open this folder", folder);
    return -1;
  }
  if (take_lock(workers, descriptor, LOCK_EX, UINT64_MAX, error)) return descriptor;
  close(descriptor);
  return -1;
}

// Closing alone would leave the lock to any child that was forked meanwhile.
void folder_unlock(int descriptor) {
  if (descriptor < 0) return;
  flock(descriptor, LOCK_UN);
  close(descriptor);
}

// Another program may hold the lock for as long as it likes, so a reader doesn't wait for long.
bool folder_lock_shared(Workers *workers, Text folder, int *descriptor, Error *error) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s", (int)folder.size, folder.data);
  *descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (*descriptor < 0 || take_lock(workers, *descriptor, LOCK_SH, READER_RETRIES, error))
    return true;
  close(*descriptor);
  return false;
}
