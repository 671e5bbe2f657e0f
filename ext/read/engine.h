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

#include "read/job.h"

// The jobs share one reducer, and those with no tensor are skipped. What a reducer has done counts
// only if this succeeds.
bool jobs_run(Job *jobs, size_t count, Error *error);
// The same, but a job that fails is just not done. This fails only if the statement must stop.
bool jobs_try(Job *jobs, size_t count, Error *error);

static inline bool job_run(Job *job, Error *error) { return jobs_run(job, 1, error); }
