// What an extent holds only while it is being read. Private to extent.c and decompress.c.
#pragma once

#include "io/extent.h"

typedef struct {
  uint64_t start, end;
  uint32_t sum;
} SummedRun;

// Each thread extends a run of its own, and runs that meet are joined, so few are ever needed.
enum { MAX_RUNS = 2 * MAX_THREADS + 8 };

typedef struct ExtentState {
  Extent *extent;
  LIST_ENTRY(ExtentState) link;
  SummedRun runs[MAX_RUNS]; // in order, disjoint
  size_t n_runs;

  char *snappy_block;
  TAILQ_ENTRY(ExtentState) snappy_link;

  pthread_mutex_t inflate_lock;
  struct Inflater *inflater;
  unsigned rewinds;
  int spill; // a descriptor, or -1
} ExtentState;

ExtentState *extent_state(Extent *extent, Error *error);
bool extent_judge(Extent *extent, uint32_t sum, Error *error);

bool decompress_read(Extent *extent, uint64_t offset, size_t size, void *out, Error *error);
void decompress_release(ExtentState *state);
