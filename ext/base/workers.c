#include "base/workers.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/bounds.h"

enum { POLL_INTERVAL_NS = 10000000, SECOND_NS = 1000000000 };

void host_init(Host *host) {
  *host = (Host){
      .threads = 1, .lock = PTHREAD_MUTEX_INITIALIZER, .snappy_lock = PTHREAD_MUTEX_INITIALIZER};
  TAILQ_INIT(&host->open_files);
  TAILQ_INIT(&host->snappy_blocks);
}

void host_destroy(Host *host) {
  pthread_mutex_destroy(&host->lock);
  pthread_mutex_destroy(&host->snappy_lock);
}

static uint64_t usable_cores(void) {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return (uint64_t)CPU_COUNT(&cores);
#endif
  long online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 0 ? (uint64_t)online : 1;
}

bool host_configure(Host *host, Error *error) {
  Text setting = text_trim(text_of(getenv("TENSORS_THREADS")));
  uint64_t cap = MAX_THREADS;
  if (setting.size && (!text_take_number(&setting, &cap) || setting.size || cap == 0))
    return misuse(error, "TENSORS_THREADS must be a whole number, 1 or more");
  host->threads = (unsigned)min_u64(min_u64(cap, MAX_THREADS), usable_cores());
  return true;
}

static uint64_t now_ns(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

static bool poll_interrupt(Host *host) {
  if (!host->is_interrupted) return false;
  uint64_t now = now_ns(CLOCK_MONOTONIC);
  if (now < host->next_poll_ns) return false;
  if (host->is_interrupted(host->context)) return true;
  host->next_poll_ns = now + POLL_INTERVAL_NS;
  return false;
}

bool host_proceed(Host *host, Error *error) {
  bool stop;
  if (host->has_workers) {
    if (pthread_equal(pthread_self(), host->caller) && poll_interrupt(host)) host->stopping = true;
    stop = host->stopping;
  } else {
    stop = poll_interrupt(host);
  }
  return !stop || fail(error, FAULT_INTERRUPTED, "interrupted");
}

typedef struct {
  Host *host;
  Task *task;
  void *context;
  atomic_size_t next, end; // `end` drops to the first task that failed
  atomic_uint next_worker;
  pthread_mutex_t lock;
  pthread_cond_t finished;
  unsigned n_finished;
  Error *error;
} Crew;

static void work(Crew *crew, unsigned worker) {
  Error error;
  for (size_t task; (task = crew->next++) < crew->end;) {
    if (host_proceed(crew->host, &error) && crew->task(crew->context, task, worker, &error))
      continue;
    pthread_mutex_lock(&crew->lock);
    if (task < crew->end) {
      crew->end = task;
      *crew->error = error;
    }
    pthread_mutex_unlock(&crew->lock);
  }
}

static void *run_worker(void *argument) {
  Crew *crew = argument;
  work(crew, ++crew->next_worker);
  pthread_mutex_lock(&crew->lock);
  crew->n_finished++;
  pthread_cond_signal(&crew->finished);
  pthread_mutex_unlock(&crew->lock);
  return NULL;
}

// Returns how many started; the work gets done with any number.
static unsigned start_workers(Crew *crew, pthread_t *workers, unsigned wanted) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes)) return 0;
  pthread_attr_setstacksize(&attributes, 2 * MIB);
  // The host's signal handlers expect to run on its own threads.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  unsigned started = 0;
  while (started < wanted && !pthread_create(&workers[started], &attributes, run_worker, crew))
    started++;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return started;
}

// Only this thread can see an interrupt, so it keeps looking while it waits.
static void await_workers(Crew *crew, unsigned started) {
  for (bool done = false; !done;) {
    uint64_t until = now_ns(CLOCK_REALTIME) + POLL_INTERVAL_NS;
    struct timespec deadline = {(time_t)(until / SECOND_NS), (long)(until % SECOND_NS)};
    pthread_mutex_lock(&crew->lock);
    if (crew->n_finished < started) pthread_cond_timedwait(&crew->finished, &crew->lock, &deadline);
    done = crew->n_finished == started;
    pthread_mutex_unlock(&crew->lock);
    if (!done && poll_interrupt(crew->host)) crew->host->stopping = true;
  }
}

bool host_run(Host *host, unsigned threads, size_t count, Task *task, void *context, Error *error) {
  threads = (unsigned)min_u64(min_u64(threads, host->threads), count);
  if (threads <= 1 || host->has_workers) {
    for (size_t i = 0; i < count; i++)
      if (!host_proceed(host, error) || !task(context, i, 0, error)) return false;
    return true;
  }
  Crew crew = {.host = host,
               .task = task,
               .context = context,
               .end = count,
               .lock = PTHREAD_MUTEX_INITIALIZER,
               .finished = PTHREAD_COND_INITIALIZER,
               .error = error};
  pthread_t workers[MAX_THREADS];
  host->caller = pthread_self();
  host->has_workers = true;
  unsigned started = start_workers(&crew, workers, threads - 1);
  work(&crew, 0);
  await_workers(&crew, started);
  for (unsigned i = 0; i < started; i++) pthread_join(workers[i], NULL);
  pthread_cond_destroy(&crew.finished);
  pthread_mutex_destroy(&crew.lock);
  host->has_workers = false;
  if (atomic_exchange(&host->stopping, false)) return fail(error, FAULT_INTERRUPTED, "interrupted");
  return crew.end == count;
}
