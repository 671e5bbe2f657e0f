// The one way to the outside for reading: every status, listing and read is a call to a Store.
//
// A store knows no format. `read` may be called from any thread, and the other calls only from the
// connection's.
#pragma once

#include "base/arena.h"

typedef enum {
  PATH_ABSENT,
  PATH_FILE,
  PATH_FOLDER,
  PATH_OTHER,  // a pipe, a device or a broken link
  PATH_DENIED, // it may not be examined
} PathKind;

// Tells files apart on this machine, however they are named. It is never stored.
typedef struct {
  uint64_t device, inode;
} FileIdentity;

enum { VERSION_BYTES = 104, COMMIT_BYTES = 72 };

// What a path led to at one moment. Equal statuses are taken for the same version of a file.
typedef struct {
  PathKind kind;
  int system_error; // why nothing could be seen there, or 0
  uint64_t size;
  int64_t modified_seconds, modified_ns;
  // When its content or its attributes last changed, which no program can set back; 0 if unknown.
  // A rename or a new link changes it too, so it is no part of a version.
  int64_t changed_seconds, changed_ns;
  FileIdentity identity;
  unsigned withheld; // the bits of a mode that its group and others lack, as a copy's then do

  // Only of URLs.
  char version[VERSION_BYTES]; // changes when the content does, as an ETag; or empty
  char commit[COMMIT_BYTES];   // of the repository that it was seen in; or empty
  const Error *failure;        // says more than `system_error`, or is NULL; the visit owns it
} FileStatus;

static inline bool identity_equal(FileIdentity a, FileIdentity b) {
  return a.device == b.device && a.inode == b.inode;
}

static inline bool status_equal(const FileStatus *a, const FileStatus *b) {
  return a->kind == b->kind && a->size == b->size && a->modified_seconds == b->modified_seconds &&
         a->modified_ns == b->modified_ns && identity_equal(a->identity, b->identity) &&
         !strcmp(a->version, b->version) && !strcmp(a->commit, b->commit);
}

// Bytes of a file, and where to put them.
typedef struct {
  uint64_t offset;
  size_t size;
  void *out;
} ReadRange;

// One version of one file, as a store is asked about it.
typedef struct {
  const char *path; // borrowed
  FileStatus status;
  void *handle; // the store's own; NULL at first
} StoredFile;

// One statement's dealings with one store, such as the commit that it has pinned.
typedef struct {
  Arena *arena; // the snapshot's; NULL until the store is first asked
  void *notes;  // the store's own; NULL at first
} Visit;

typedef struct Store Store;

struct Store {
  // What its paths start with, such as "s3://". The local store takes all other paths.
  const char *scheme;
  // A shorter read costs about as much as one of this size, so short reads are made of whole
  // blocks, which are kept.
  size_t block_bytes;
  bool keeps_blocks; // it fetches and caches whole ones itself
  // Follows links.
  FileStatus (*status)(Store *store, Visit *visit, const char *path);
  // Adds the names in a folder, in any order, without "." and "..". A web store has none.
  bool (*list)(Store *store, Visit *visit, const char *folder, Arena *arena, Strings *names,
               Error *error);
  // Optional. Says that these files are about to be examined, and their first bytes read, in order.
  void (*expect_heads)(Store *store, Visit *visit, const Strings *paths, uint64_t size);
  // Optional. The statement has ended, and the visit's arena is about to be freed.
  void (*leave)(Store *store, Visit *visit);
  // Optional. The path with its links resolved.
  const char *(*resolve)(Store *store, const char *path, Arena *arena, Error *error);
  // The ranges lie within the file, in order. It fails if that version is no longer to be had.
  bool (*read)(Store *store, StoredFile *file, const ReadRange *ranges, size_t count, Error *error);
  // Optional. Says that all of this range is about to be read, mostly from front to back.
  void (*expect)(Store *store, StoredFile *file, uint64_t offset, uint64_t size);
  // Optional. Fails if what has been read of the file may not all be of that version.
  bool (*confirm)(Store *store, StoredFile *file, Error *error);
  // Optional. Frees the handle.
  void (*close)(Store *store, StoredFile *file);
};

static inline bool fail_changed(Error *error, const char *path) {
  error_set(error, FAULT_CHANGED, "it was changed, replaced or deleted while it was being read");
  return fail_within(error, "%s", path);
}
