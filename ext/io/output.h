// Writing one new file, under a hidden name beside its target. A Publication puts it in place.
#pragma once

#include "base/buffer.h"
#include "base/workers.h"

typedef struct {
  Workers *workers;
  const char *target, *temporary;
  int descriptor;
  uint64_t position;
  uint64_t queued; // how far the disk has been told to start writing
  Buffer pending;  // small writes, gathered
} Output;

// Makes the file that is to be its `temporary`.
bool output_create(Output *output, const char *path, unsigned mode, Error *error);
// A Sink, whose context is an Output.
bool output_write(void *context, const void *bytes, size_t size, Error *error);
bool output_write_buffer(Output *output, const Buffer *buffer, Error *error);
// Takes the room for a file of exactly that size, so that a full disk is seen before any work is
// done, and the file system needn't find each block as it comes.
bool output_reserve(Output *output, uint64_t size, Error *error);
bool output_seek(Output *output, uint64_t position, Error *error);
// Returns once all that was written is on the disk. It does nothing to one that is closed.
bool output_close(Output *output, Error *error);
// Frees what it holds, if it was not closed. The file stays.
void output_abandon(Output *output);
