// Which segments to have, and in which order: for ranges that are foretold, for those that are read
// without warning, and on a guess. Nothing here sends a request.
#pragma once

#include "remote/segment.h"

// The range is to be read after the others that have been foretold since the last read.
bool plan_foretold(Segments *all, RemoteFile *file, uint64_t offset, uint64_t size, Error *error);
// The ranges are about to be read. Near ones are joined.
bool plan_reads(Segments *all, RemoteFile *file, const ReadRange *ranges, size_t count,
                Error *error);
// A reader has come to the segment for the first time, and may well go on.
bool plan_guess(const Segment *segment, Error *error);
// That many bytes have been read from that far into the segment.
void plan_note_read(Segment *segment, size_t within, size_t size);
