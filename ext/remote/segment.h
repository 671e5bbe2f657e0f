// A segment is the part of a remote file that one request fetches. It is planned, on its way, or in
// memory. All of this is used under the client's lock.
#pragma once

#include "base/bounds.h"
#include "remote/remote_file.h"

enum {
  REMOTE_BLOCK_BYTES = 64 * KIB, // a shorter request would take as long
  SMALLEST_SPLIT = 512 * KIB,    // a range of up to this size is one segment
  AHEAD_BYTES = 72 * MIB,        // how much is fetched before any reader has come to it
};

enum { FILE_BUCKETS = 256, RECENT_FILES = 32 };

typedef struct Segments Segments;

typedef struct Segment {
  Segments *all;
  RemoteFile *file;
  uint64_t offset;
  size_t size;
  char *bytes;               // NULL until it is started
  struct Download *download; // while it is on its way, and if it has failed
  unsigned readers;          // that are waiting for it, or copying from it
  bool is_touched;           // a reader has come to it
  bool was_read;             // since it was loaded or foretold
  bool was_unloaded;
  bool is_step; // it is the first of a range that was asked for
  uint64_t bytes_read;
  uint64_t blocks_read; // a bit for each
  uint64_t wanted_at;   // by the clock
  uint64_t turn;        // where it ends in its forecast; 0 if it was not foretold
  TAILQ_ENTRY(Segment) in_plan, in_loaded;
} Segment;

// The ranges that were expected with no read in between. Its ends count all bytes ever foretold.
typedef struct {
  uint64_t start, end;
  Segment *last; // NULL until it has one
  size_t n_files;
  bool is_open;
} Forecast;

struct Segments {
  Client *client;
  TAILQ_HEAD(, Segment) plan;   // all of them, in the order in which they are likely to be read
  TAILQ_HEAD(, Segment) loaded; // those that have memory, least recently wanted first
  size_t count;
  Forecast forecast; // the latest
  uint64_t loaded_bytes;
  char *spare; // the memory of the last large one, for the next
  size_t spare_size;
  uint64_t clock;                   // the bytes of all segments that readers have come to
  RemoteFile *recent[RECENT_FILES]; // of the last such segments
  size_t n_arrivals, n_streams;
  uint64_t n_passes; // over files, each of which notes the last that has met it
  LIST_HEAD(, RemoteFile) files[FILE_BUCKETS]; // for remote/remote_store.c
};

static inline uint64_t segment_end(const Segment *segment) {
  return segment->offset + segment->size;
}
bool segment_is_running(const Segment *segment);

// The place in the file's list of its first segment that ends after `offset`.
size_t segment_place(const RemoteFile *file, uint64_t offset);
// NULL if none holds that byte.
Segment *segment_at(const RemoteFile *file, uint64_t offset);

// It goes last in the plan, and must overlap no other.
Segment *segment_add(Segment planned, Error *error);
// Takes memory for it, and sends its request.
bool segment_start(Segment *segment, Error *error);
// Cancels its request and frees its memory. It stays in the plan.
void segment_unload(Segment *segment);
void segment_await_reader_again(Segment *segment);
void segment_remove(Segment *segment);
void segments_free_spare(Segments *all);
