// How many threads this process can keep busy, and where they start.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

// The cores that it may run on, or fewer if a container limits its time on them. `*quota` remembers
// that limit, and starts as 0.
uint64_t usable_cores(uint64_t *quota);

// Linux often queues a new thread behind its parent until the next tick, some 4 ms, while another
// core is idle. So a thread is made to start on another core, and then frees itself to run on any.
typedef struct {
  bool is_narrowed;
#ifdef __GLIBC__
  cpu_set_t allowed;
#endif
} Launch;

// For the threads that the caller is about to start with these attributes. `launch` starts as
// zeros.
void launch_elsewhere(Launch *launch, pthread_attr_t *attributes);
// The first thing that each of them does.
void launch_finish(const Launch *launch);
