// The parts of remote files that are planned, on their way, or in memory: the cache, and reading
// ahead. A segment is one request. All of this is used under the client's lock.
//
// Segments are kept in the order in which they were asked for. Whenever a reader comes to one,
// those that follow it are started, as far as a fixed budget of memory allows.
#pragma once

#include "base/bounds.h"
#include "remote/remote_file.h"

// Segments start and end at multiples of this.
enum { REMOTE_BLOCK_BYTES = 64 * KIB };

// A range of up to this size is one segment.
enum { SMALLEST_SPLIT = 512 * KIB };

enum { FILE_BUCKETS = 256, RECENT_FILES = 32 };

typedef struct {
  Client *client;
  TAILQ_HEAD(, Segment) plan;   // all of them
  TAILQ_HEAD(, Segment) loaded; // those that have memory, least recently wanted first
  size_t count;
  uint64_t loaded_bytes;
  char *spare; // the memory of the last large one, for the next
  size_t spare_size;
  uint64_t clock;                   // the bytes of all segments that readers have come to
  RemoteFile *recent[RECENT_FILES]; // of the last such segments
  size_t n_arrivals, n_streams;
  uint64_t n_passes; // over files, each of which notes the last that has met it
  LIST_HEAD(, RemoteFile) files[FILE_BUCKETS]; // for remote/remote_store.c
} Segments;

// It must not be moved afterwards.
void segments_init(Segments *segments, Client *client);
// Plans to fetch the range. It sends nothing yet.
bool segments_expect(Segments *segments, RemoteFile *file, uint64_t offset, uint64_t size,
                     Error *error);
// These two let go of the lock meanwhile. The client is open.
bool segments_read(Segments *segments, RemoteFile *file, const ReadRange *ranges, size_t count,
                   Error *error);
// Waits for the first answer about a file, which tells its size. Its start has been expected.
bool segments_await_size(RemoteFile *file, Error *error);
// Cancels and frees the file's segments. No other thread may be using the client.
void segments_drop(Segments *segments, RemoteFile *file);
