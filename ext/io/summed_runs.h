// The checksums of the parts of an extent that have been read, in whatever order that was.
#pragma once

#include "base/checksum.h"
#include "base/workers.h"

typedef struct {
  uint64_t start, end;
  uint32_t sum;
} SummedRun;

typedef struct {
  SummedRun *runs; // borrowed; in order, and apart
  size_t count, capacity;
} SummedRuns;

// How many runs to keep for an extent of that size.
size_t runs_capacity(uint64_t size);

// The second must start where the first ends.
SummedRun runs_join(Checksum kind, SummedRun first, SummedRun second);
// A run that overlaps another, or finds no room, is dropped, and will be read again.
void runs_add(SummedRuns *runs, Checksum kind, SummedRun run);
