// The files as one statement sees them. A store is asked about each path once, and its answer
// stands until the statement ends: so asking again is cheap, and gives the same version of a file.
//
// For the connection's thread only. All that it returns lasts as long as it does.
#pragma once

#include "base/name_index.h"
#include "io/path.h"
#include "io/storage.h"

typedef struct Snapshot {
  Storage *storage;
  Arena arena;
  NameIndex paths, files; // to places in `seen`: as spelt, and by folder and name
  LIST(struct SeenPath *) seen;
  Visit visits[MAX_STORES]; // in the order of the storage's stores
  const Error *failure;     // the first of a remote status or listing

  // Only in a witness.
  struct Snapshot *behind;
  Arena *lent_arena;
  bool has_gaps; // it has given an answer that it can't check again
} Snapshot;

static inline Snapshot snapshot_new(Storage *storage) { return (Snapshot){.storage = storage}; }
void snapshot_free(Snapshot *snapshot);

FileStatus snapshot_status(Snapshot *snapshot, const char *path);
// Returns `ok`, unless a remote status or listing has failed: all that the statement has found may
// then lack something, so this fails with that cause. Call it before a result is shown or written.
bool snapshot_vouch(Snapshot *snapshot, bool ok, Error *error);
// Of the path that is `stem` and then `suffix`. If its folder has been listed, it costs nothing to
// learn that nothing is there.
PathKind snapshot_kind(Snapshot *snapshot, Text stem, const char *suffix);
// Why a server would not say what is at a URL, which may then count as absent; or NULL.
const Error *snapshot_refusal(Snapshot *snapshot, const char *path);
// Whether the path leads to the same thing now as when it was first seen. It asks the store again.
bool snapshot_is_current(Snapshot *snapshot, const char *path);
// Lets a store fetch the statuses and the first `size` bytes of its files side by side.
void snapshot_expect_heads(Snapshot *snapshot, const Strings *paths, uint64_t size);
// The path with its links resolved. Something must be there.
const char *snapshot_resolve(Snapshot *snapshot, const char *path, Error *error);

// A web server has files, but no folders.
static inline bool snapshot_can_list(Text path) { return !is_web_url(path); }
// The names in a folder, in byte order.
bool snapshot_list(Snapshot *snapshot, Text folder, Strings *names, Error *error);
// Those that start with `prefix`. There are none if there is no such folder to list.
bool snapshot_list_prefixed(Snapshot *snapshot, Text folder, Text prefix, Strings *names,
                            Error *error);
// Adds the paths that are `stem` and a shard's suffix, such as "-00001-of-00004".
bool snapshot_list_shards(Snapshot *snapshot, Text stem, Arena *arena, Strings *paths,
                          Error *error);

// Looks again at the paths in a folder where it saw nothing, and so saw no version of any file.
void snapshot_look_again(Snapshot *snapshot, Text folder);

// A file that we have put in place, or taken away.
typedef struct {
  const char *name; // within its folder
  FileIdentity folder, identity;
  bool is_new;
} FileChange;

// Lets the snapshot see a change that its own statement made, and nothing else that has changed.
void snapshot_admit(Snapshot *snapshot, const FileChange *change);

// A witness is a snapshot that puts its questions to another. It thus knows all that its one user
// has relied on, be that a file or the lack of one. It lives in `arena`, and needs no freeing.
Snapshot *witness_new(Snapshot *behind, Arena *arena, Error *error);
// Whether all that it has seen can be checked again, and was last changed before that second.
bool witness_is_settled(const Snapshot *witness, int64_t seconds);
// Puts it in front of another snapshot, if that sees all as the witness did. The first may be gone.
bool witness_move(Snapshot *witness, Snapshot *behind);
