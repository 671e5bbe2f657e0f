// What the work of one connection shares: its interrupt, its threads and its open files.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/error.h"

typedef struct Host {
  bool (*is_interrupted)(void *context); // only ever called on the connection's thread
  void *context;
  unsigned threads;
  uint64_t next_poll_ns;

  bool has_workers;
  pthread_t caller;
  atomic_bool stopping;

  pthread_mutex_t lock;          // guards the two lists, and checksums in progress
  TAILQ_HEAD(, File) open_files; // least recently used first
  size_t n_open_files;
  pthread_mutex_t snappy_lock;
  TAILQ_HEAD(, ExtentState) snappy_blocks; // oldest first
  uint64_t snappy_bytes;
} Host;

void host_init(Host *host);
void host_destroy(Host *host);
// Takes the number of threads from the processor affinity and TENSORS_THREADS.
bool host_configure(Host *host, Error *error);
// False once the statement is interrupted. Cheap, and callable from any thread.
bool host_proceed(Host *host, Error *error);

// `worker` is below the number of threads, and no two tasks run at once with the same one.
typedef bool Task(void *context, size_t task, unsigned worker, Error *error);

enum { MAX_THREADS = 32 };

// Runs tasks 0 to count-1 on up to `threads` threads, this one among them, and joins them all.
// On failure the error is that of the first task that failed, however they were scheduled.
bool host_run(Host *host, unsigned threads, size_t count, Task *task, void *context, Error *error);
