// The threads that one connection may use, and the interrupt that stops them.
//
// Threads are started and joined within one call, so none is alive between rows and the process
// may fork. Only workers_proceed may be called from a task.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

typedef struct {
  bool (*is_interrupted)(void *context); // only ever called on the connection's thread
  void *context;
  unsigned threads;
  uint64_t next_poll_ns;

  bool are_running;
  pthread_t caller;
  atomic_bool stopping;
} Workers;

// Takes the number of threads from the processor affinity and TENSORS_THREADS.
bool workers_configure(Workers *workers, Error *error);
// False once the statement is interrupted. Cheap, and callable from any thread.
bool workers_proceed(Workers *workers, Error *error);
// The same, but it asks even if it has just asked: for the last look before a step with no return.
bool workers_proceed_now(Workers *workers, Error *error);

// `worker` is below the number of threads, and no two tasks run at once with the same one.
typedef bool Task(void *context, size_t task, unsigned worker, Error *error);

enum { MAX_THREADS = 32 };

// Runs tasks 0 to count-1 on up to `threads` threads, this one among them, and joins them all.
// On failure the error is that of the first task that failed, however they were scheduled.
bool workers_run(Workers *workers, unsigned threads, size_t count, Task *task, void *context,
                 Error *error);
