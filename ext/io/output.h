// Writing files so that they appear whole or not at all.
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/workers.h"

// One new file, written under a hidden temporary name beside its target.
typedef struct {
  Host *host;
  const char *target, *temporary;
  int descriptor;
  uint64_t position;
  uint64_t queued; // how far the disk has been told to start writing
  Buffer pending;  // small writes, gathered
} Output;

// The files of one checkpoint, which are published together.
typedef struct {
  Host *host;
  Arena *arena;
  LIST(Output *) outputs;
} Publication;

// Readers find a checkpoint by its last file, so create that one last.
Output *publication_create(Publication *publication, const char *target, Error *error);
// Syncs the files and renames them into place. `replaced` names the existing files that give way,
// the one by which readers find them first. On failure everything is as it was.
bool publication_commit(Publication *publication, const Strings *replaced, Error *error);
// Removes whatever was not committed.
void publication_end(Publication *publication);

// Keeps other writers out of the folder until the descriptor is closed; -1 on failure.
int lock_folder(Host *host, const char *folder, Error *error);

// A Sink, whose context is an Output.
bool output_write(void *context, const void *bytes, size_t size, Error *error);
bool output_write_buffer(Output *output, const Buffer *buffer, Error *error);
bool output_seek(Output *output, uint64_t position, Error *error);
