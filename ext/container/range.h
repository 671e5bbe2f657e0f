// The run of a file that a format is opened on: as a rule all of the file, but perhaps a member of
// an archive. Offsets count from the start of the range, and nothing outside it is ever read.
#pragma once

#include "io/extent.h"

// Call it before the others. Parts of the range will be read straight from the file, so it refuses
// a range that is compressed, and verifies now, by reading all of it, one that has a checksum.
bool range_accept(Extent *range, Error *error);

// The path of the file, if the range is all of it. Any other range has no name and no siblings.
Text range_path(const Extent *range);

// Fails if the bytes run out of the range and into the rest of the file. That they pass the end of
// the file itself is left for the read to report.
bool range_confines(const Extent *range, uint64_t offset, uint64_t size, Error *error);
// Fails, saying why, unless the range has these bytes.
bool range_holds(const Extent *range, uint64_t offset, uint64_t size, Error *error);
bool range_read(const Extent *range, uint64_t offset, size_t size, void *out, Error *error);

// An extent with no checksum. It is for the caller to see that the range confines it.
static inline Extent range_part(const Extent *range, uint64_t offset, uint64_t size) {
  return (Extent){.file = range->file, .offset = add_capped(range->offset, offset), .size = size};
}

typedef struct {
  Text text; // in `bytes`
  char bytes[2048];
} RangeHead;

// Fails for an empty range, and for what a failed download leaves in a file's place.
bool range_read_head(const Extent *range, RangeHead *head, Error *error);
