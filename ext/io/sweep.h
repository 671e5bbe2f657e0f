// Gives all of a file's bytes to a consumer, in order, while other threads read the file for their
// own ends. The latest blocks stay in a window that serves those reads, so if they go roughly from
// front to back, each byte is fetched once. A read that falls behind the window is fetched again.
//
// These calls are for the connection's thread, while no other is reading.
#pragma once

#include "io/file.h"

// More readers than this would spread wider than the window.
enum { MOST_SWEEP_READERS = 8 };

// Any number of sweeps may share one, which must outlast them.
typedef struct Window Window;

Window *window_new(Error *error);
// Takes NULL.
void window_free(Window *window);

// It runs on any thread, but on one at a time.
typedef void SweepConsumer(void *context, const void *bytes, size_t size);

typedef struct {
  FileTap tap;
  File *file;
  Window *window;
  SweepConsumer *consume;
  void *context;
  uint64_t front; // all before it has been consumed
  // Only reads that were announced move the front. A look at a distant header must not.
  uint64_t expected_end;
  bool is_stuck; // the block at the front could not be read
} Sweep;

// The sweep must not be moved until it is stopped.
void sweep_start(Sweep *sweep, File *file, Window *window, SweepConsumer *consume, void *context);
// Consumes what no read has reached.
bool sweep_finish(Sweep *sweep, Error *error);
void sweep_stop(Sweep *sweep);
