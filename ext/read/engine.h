// The one way through a tensor's values, for statistics, differences, hashes, checks, blobs and
// writers alike. It takes jobs, and for each batch of them it
//
//   plans     cuts them into chunks that fit the cache, and tells the stores what will be read
//   fetches   reads and checksums each chunk, on all cores
//   consumes  gives the chunk to the job's reducer while it is still in the cache
//   verifies  finishes the checksums, and sees that no file has changed
//
// How a tensor is cut depends on it alone, and the parts are merged in order, so results don't vary
// with the number of threads. It is called on the connection's thread.
#pragma once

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

// The jobs share one reducer, and those with no tensor are skipped. What a reducer has done counts
// only if this succeeds.
bool jobs_run(Job *jobs, size_t count, Error *error);
// The same, but a job that fails is just not done. This fails only if the statement must stop.
bool jobs_try(Job *jobs, size_t count, Error *error);

static inline bool job_run(Job *job, Error *error) { return jobs_run(job, 1, error); }
// What its tensors take for that many elements.
uint64_t job_bytes(const Job *job, uint64_t elements);
