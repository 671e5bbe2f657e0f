// The checksums of the parts of an extent that have been read, in whatever order that was.
#pragma once

#include "base/checksum.h"
#include "base/workers.h"

typedef struct {
  uint64_t start, end;
  uint32_t sum;
} SummedRun;

// Each thread extends a run of its own, and runs that meet are joined, so few are ever needed.
enum { MAX_SUMMED_RUNS = 2 * MAX_THREADS + 8 };

typedef struct {
  SummedRun runs[MAX_SUMMED_RUNS]; // in order, and apart
  size_t count;
} SummedRuns;

// The second must start where the first ends.
SummedRun runs_join(Checksum kind, SummedRun first, SummedRun second);
// A run that overlaps another, or finds no room, is dropped, and will be read again.
void runs_add(SummedRuns *runs, Checksum kind, SummedRun run);
