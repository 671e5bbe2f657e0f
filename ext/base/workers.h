// The threads that one connection may use, and the interrupt that stops them.
//
// Threads are started and joined within one call, so none is alive between rows and the process
// may fork. A task that calls workers_run does that work by itself.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

typedef struct {
  bool (*is_interrupted)(void *context); // only ever called on the connection's thread
  void *context;
  unsigned threads;
  uint64_t cpu_quota; // in cores; 0 until it has been looked up
  uint64_t next_poll_ns;

  pthread_t caller;
  atomic_bool stopping;
  struct Crew *crew; // while they are running
} Workers;

// Takes the number of threads from TENSORS_THREADS, or else from the cores that we may use.
bool workers_configure(Workers *workers, Error *error);
// False once the statement is interrupted. Cheap, and callable from any thread.
bool workers_proceed(Workers *workers, Error *error);
// The same, but it asks even if it has just asked: for the last look before a step with no return.
bool workers_proceed_now(Workers *workers, Error *error);

// For a task: waits until an earlier task has announced the flag. It fails only if interrupted.
bool workers_await(Workers *workers, const atomic_bool *flag, Error *error);
void workers_announce(Workers *workers, atomic_bool *flag);

// When a wait must end, to be in time for the next look for an interrupt.
struct timespec next_poll_time(void);
// For a lock whose holder may be waiting for a server. It fails only if interrupted.
bool workers_lock(Workers *workers, pthread_mutex_t *lock, Error *error);

// For a flag that many threads set, which would fight over its cache line if each stored to it.
static inline void set_flag(atomic_bool *flag) {
  if (!atomic_load_explicit(flag, memory_order_relaxed)) *flag = true;
}

// `worker` is below the number of threads, and no two tasks run at once with the same one.
typedef bool Task(void *context, size_t task, unsigned worker, Error *error);

enum { MAX_THREADS = 32 };

// Runs tasks 0 to count-1 on up to `threads` threads, this one among them, and joins them all.
// On failure the error is that of the first task that failed, however they were scheduled.
bool workers_run(Workers *workers, unsigned threads, size_t count, Task *task, void *context,
                 Error *error);
