// One version of an input file, or bytes in memory that stand for one.
//
// It may be read by position from any thread. The other calls are for the connection's thread.
#pragma once

#include "io/snapshot.h"

// Stands between a file and its store, to serve the reads and to hear what is expected.
typedef struct FileTap {
  bool (*read)(struct FileTap *tap, ReadRange range, Error *error);
  void (*expect)(struct FileTap *tap, uint64_t offset, uint64_t size);
} FileTap;

typedef struct File {
  Storage *storage;
  const char *path; // borrowed; NULL for a BLOB
  uint64_t size;
  const uint8_t *memory; // borrowed; if it is set there is no store
  Store *store;
  StoredFile stored;
  atomic_bool was_read;      // since it was last confirmed
  atomic_bool may_be_cached; // so that closing it has something to drop
  uint64_t fingerprint;      // 0 until it is needed
  uint64_t n_end_zeros;      // last bytes that were seen to be zeros, and are not fetched again
  FileTap *tap;              // borrowed; usually NULL
  LIST_HEAD(, ExtentState) extent_states;
} File;

// The version that the snapshot has seen, which is not opened yet. That nothing is there is
// reported on use. It must not be moved until it is closed.
void file_init(File *file, Snapshot *snapshot, const char *path);
void file_init_memory(File *file, Storage *storage, const char *path, Text bytes);
// Frees what reading has left behind. It may be read again afterwards.
void file_close(File *file);

static inline bool file_is_regular(const File *file) {
  return file->memory || file->stored.status.kind == PATH_FILE;
}

const char *file_label(const File *file);
// Fails, saying why, unless the file has these bytes.
bool file_holds(File *file, uint64_t offset, uint64_t size, Error *error);
bool file_read(File *file, uint64_t offset, size_t size, void *out, Error *error);
// The ranges are in order, and go to the store together.
bool file_read_ranges(File *file, const ReadRange *ranges, size_t count, Error *error);
// For a tap: the same, but past it. The ranges are known to lie within the file.
bool file_fetch(File *file, const ReadRange *ranges, size_t count, Error *error);
// Up to `most` bytes from the start of the file at `path`. They are in the arena.
bool file_read_head(Snapshot *snapshot, const char *path, size_t most, Arena *arena, Text *head,
                    Error *error);
// From all files, by the whole process, so that one thread can watch another's progress.
uint64_t files_bytes_read(void);
// Call it before putting anything of the file in the storage's caches, or taking it from there.
void file_note_cached_read(File *file);
// Tells the store that all of this range is about to be read.
void file_expect(File *file, uint64_t offset, uint64_t size);
// Fails if the file may have been written to while it was being read.
bool file_unchanged(File *file, Error *error);
// Tells this version from others on any machine, by its size, its time and the bytes at its ends;
// or by its size and the version that its store gives.
bool file_fingerprint(File *file, uint64_t *fingerprint, Error *error);
// Fails if `head`, a file's first bytes, shows what a failed download leaves in a file's place.
bool refuse_placeholder(Text head, Error *error);
