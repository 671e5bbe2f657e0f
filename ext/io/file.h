// An input file, or bytes in memory that stand for one, read by position from any thread.
//
// Files are read and never mapped: a mapped file that a trainer truncates raises SIGBUS. Only a few
// descriptors stay open; a file that is opened again must still be the one that was first seen.
#pragma once

#include <sys/stat.h>

#include "base/workers.h"

typedef struct {
  uint64_t device, inode, size;
  int64_t modified_seconds, modified_ns;
} FileStamp;

typedef struct File {
  Host *host;
  const char *path; // borrowed; NULL for a BLOB
  const uint8_t *memory;
  uint64_t size;
  FileStamp stamp;
  int stat_errno; // why there is no such file, or 0
  bool is_regular;

  int descriptor;
  atomic_uint readers;
  TAILQ_ENTRY(File) link;
  LIST_HEAD(, ExtentState) extent_states;
} File;

// Notes what is at `path` now, without opening it. That nothing is there is reported on use.
void file_init(File *file, Host *host, const char *path);
void file_init_memory(File *file, Host *host, const char *path, Text bytes);
void file_close(File *file);

const char *file_label(const File *file);
// Fails, saying why, unless the file has these bytes.
bool file_holds(File *file, uint64_t offset, uint64_t size, Error *error);
bool file_read(File *file, uint64_t offset, size_t size, void *out, Error *error);
// Fails if the file was written to since file_init.
bool file_unchanged(File *file, Error *error);
// Fails if `head`, a file's first bytes, shows what a failed download leaves in a file's place.
bool refuse_placeholder(Text head, Error *error);
