// What the engine is asked to do: go through one tensor, or two side by side, with a reducer.
#pragma once

#include "base/pages.h"
#include "model/checkpoint.h"

typedef struct Job Job;

typedef struct {
  const Job *job;
  const void *elements[2];
  uint64_t first; // the position of its first element
  size_t count;
  unsigned worker;
} Chunk;

typedef enum {
  // Stretches are reduced side by side, each into zeros, and then merged in order.
  TURNS_NONE,
  // A job's chunks are added to its result one at a time, in order, while later ones are being
  // read. An empty tensor has one empty chunk.
  TURNS_IN_JOB,
  // So are the jobs themselves, as a file is written.
  TURNS_IN_BATCH,
} Turns;

// `add` runs on any thread.
typedef struct {
  size_t size; // of a result, which starts as zeros
  bool (*add)(void *result, const Chunk *chunk, Error *error);
  void (*merge)(void *result, const void *later);
  // It may be given the elements in any order that is the same for both tensors. A transposed view
  // is then read as it is stored.
  bool ignores_order;
  Turns turns;
} Reducer;

typedef struct {
  uint64_t first, count;
} ElementRange;

struct Job {
  const Reducer *reducer;
  Tensor *tensors[2]; // of one shape; the second may be NULL
  void *result;
  void *context;            // the reducer's
  const ElementRange *part; // NULL: all of the elements
  void *destination;        // if it is set, the first tensor is read into it, and stays there
  bool is_done;
};

static inline size_t job_sides(const Job *job) { return job->tensors[1] ? 2 : 1; }

// What its tensors take for that many elements.
static inline uint64_t job_bytes(const Job *job, uint64_t elements) {
  uint64_t bytes = 0;
  for (size_t side = 0; side < job_sides(job); side++)
    bytes += divide_up(dtype_bytes(job->tensors[side]->dtype, elements), CACHE_LINE) * CACHE_LINE;
  return bytes;
}
