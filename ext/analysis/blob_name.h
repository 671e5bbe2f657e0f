// The Hub's cache keeps a large file as blobs/SHA-256, so its name is a checksum of all its bytes.
// They are hashed as they are read for other ends. On the connection's thread.
#pragma once

#include "analysis/problems.h"
#include "io/sweep.h"

// It starts as zeros.
typedef struct {
  Arena arena;
  Window *window;
  LIST(struct Blob *) list;
} Blobs;

// Starts on the file's hash, if it is such a blob or a link to one. It must outlast the Blobs.
bool blobs_watch(Blobs *blobs, Snapshot *snapshot, File *file, Error *error);
// Hashes what has not been read, and adds a problem for each that has other bytes than its name
// says.
bool blobs_verify(Blobs *blobs, Arena *arena, Problems *problems, Error *error);
// It leaves zeros.
void blobs_free(Blobs *blobs);
