#include "io/summed_runs.h"

#include <assert.h>

SummedRun runs_join(Checksum kind, SummedRun first, SummedRun second) {
  assert(first.end == second.start);
  uint32_t sum = checksum_join(kind, first.sum, second.sum, second.end - second.start);
  return (SummedRun){first.start, second.end, sum};
}

void runs_add(SummedRuns *runs, Checksum kind, SummedRun run) {
  SummedRun *all = runs->runs;
  size_t first = 0;
  while (first < runs->count && all[first].end <= run.start) first++;
  if (first < runs->count && all[first].start < run.end) return;

  // The runs from `first` up to `end` are those that the new one takes in.
  size_t end = first;
  if (end < runs->count && all[end].start == run.end) {
    run = runs_join(kind, run, all[end]);
    end++;
  }
  if (first > 0 && all[first - 1].end == run.start) {
    first--;
    run = runs_join(kind, all[first], run);
  }
  if (first == end && runs->count == MAX_SUMMED_RUNS) return;
  memmove(&all[first + 1], &all[end], (runs->count - end) * sizeof *all);
  all[first] = run;
  runs->count = runs->count + 1 - (end - first);
}
