// A compressed run of a file, and where a streaming codec has got to in it.
#pragma once

#include "base/buffer.h"
#include "io/codec.h"
#include "io/file.h"
#include "io/filters.h"

typedef struct {
  File *file;
  const Codec *codec;
  uint64_t offset, stored_size;
  uint64_t size;             // once inflated
  atomic_uchar *n_inflaters; // that have been made for it in one job
  Filters filters;
} CompressedRun;

bool fail_corrupt(const CompressedRun *run, Error *error);

typedef struct Inflater Inflater;

// `*bytes` is the memory that it takes.
Inflater *inflater_new(const CompressedRun *run, size_t *bytes, Error *error);
void inflater_free(Inflater *inflater);
// Any range, from any thread, though one at a time. Going forwards is cheapest.
bool inflater_read(Inflater *inflater, uint64_t offset, size_t size, void *out, Error *error);

// Fills an empty buffer from a stream that marks its own end. The run's `size` is only a limit.
bool inflate_unsized(const CompressedRun *run, Buffer *out, Error *error);
