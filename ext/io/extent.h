// A run of a file's bytes that is compressed or checksummed as a whole: a V2 tensor, a V1 block,
// a zip member. Any part of it can be read from any thread.
//
// Reading and verifying take one pass. Each read sums the bytes that it has just fetched, in
// whatever order the reads come; extent_verify then fetches only what no read has covered. Nothing
// that was read may be shown to a user before extent_verify has passed.
#pragma once

#include "base/checksum.h"
#include "io/codec.h"
#include "io/file.h"
#include "io/filters.h"

typedef enum { VERDICT_UNKNOWN, VERDICT_SOUND, VERDICT_DAMAGED } Verdict;

typedef struct Extent {
  File *file;
  uint64_t offset;
  uint64_t size;        // as read, after any decompression
  uint64_t stored_size; // set only with compression
  struct ExtentState *state;
  uint32_t expected;   // unmasked; of the bytes as read, unless the codec says otherwise
  uint8_t checksum;    // a Checksum
  uint8_t compression; // a Compression
  Filters filters;     // for COMPRESSION_FILTERS
  atomic_uchar verdict;
  atomic_uchar n_inflaters; // as in CompressedRun
} Extent;

static inline Extent whole_file(File *file) { return (Extent){.file = file, .size = file->size}; }

static inline uint64_t extent_stored_size(const Extent *extent) {
  return extent->compression ? extent->stored_size : extent->size;
}

// Whether it is far cheaper to read from front to back, on one thread.
bool extent_is_sequential(const Extent *extent);

bool extent_read(Extent *extent, uint64_t offset, size_t size, void *out, Error *error);
// The same for several ranges, in order, which the store is asked for together.
bool extent_read_ranges(Extent *extent, const ReadRange *ranges, size_t count, Error *error);
// Reads without summing: for headers, and other bytes that will be read again.
bool extent_peek(Extent *extent, uint64_t offset, size_t size, void *out, Error *error);
// Checks that all of it is there and matches its checksum. The verdict is remembered.
bool extent_verify(Extent *extent, Error *error);
// Tells the store what that will have to read, if some of the extent has been summed.
void extent_expect_rest(Extent *extent);
// For a failure to parse: bytes that look malformed are usually damaged, and then the checksum's
// error replaces the one given. Returns false.
bool extent_explain(Extent *extent, Error *error);
// Frees the sums of what has been read. No other thread may be using the extent.
void extent_release(Extent *extent);
void extent_release_all(File *file);
