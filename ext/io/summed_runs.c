#include "io/summed_runs.h"

#include <assert.h>

#include "base/bounds.h"

// Each thread extends a run of its own, and runs that meet are joined, so one tensor needs few. But
// an extent may hold many tensors, with gaps between them.
size_t runs_capacity(uint64_t size) {
  enum { FEWEST = 2 * MAX_THREADS + 8, MOST = 8192, BYTES_TO_A_RUN = 32 * KIB };
  return min_u64(FEWEST + size / BYTES_TO_A_RUN, MOST);
}

static size_t first_ending_after(const SummedRuns *runs, uint64_t offset) {
  size_t low = 0, high = runs->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (runs->runs[middle].end <= offset)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

SummedRun runs_join(Checksum kind, SummedRun first, SummedRun second) {
  assert(first.end == second.start);
  uint32_t sum = checksum_join(kind, first.sum, second.sum, second.end - second.start);
  return (SummedRun){first.start, second.end, sum};
}

void runs_add(SummedRuns *runs, Checksum kind, SummedRun run) {
  SummedRun *all = runs->runs;
  size_t first = first_ending_after(runs, run.start);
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
  if (first == end && runs->count == runs->capacity) return;
  memmove(&all[first + 1], &all[end], (runs->count - end) * sizeof *all);
  all[first] = run;
  runs->count = runs->count + 1 - (end - first);
}
