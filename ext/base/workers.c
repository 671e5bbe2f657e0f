#include "base/workers.h"

#include <assert.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "base/bounds.h"
#include "base/cores.h"

enum { POLL_INTERVAL_NS = 10000000, SPIN_NS = 100000, SECOND_NS = 1000000000 };

bool workers_configure(Workers *workers, Error *error) {
  Text setting = text_trim(text_of(getenv("TENSORS_THREADS")));
  uint64_t threads;
  if (setting.size == 0)
    threads = usable_cores(&workers->cpu_quota);
  else if (!text_take_number(&setting, &threads) || setting.size || threads == 0)
    return misuse(error, "TENSORS_THREADS must be a whole number, 1 or more");
  workers->threads = (unsigned)min_u64(threads, MAX_THREADS);
  return true;
}

static uint64_t now_ns(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

static bool poll_interrupt(Workers *workers) {
  if (!workers->is_interrupted) return false;
  uint64_t now = now_ns(CLOCK_MONOTONIC);
  if (now < workers->next_poll_ns) return false;
  if (workers->is_interrupted(workers->context)) return true;
  workers->next_poll_ns = now + POLL_INTERVAL_NS;
  return false;
}

bool workers_proceed(Workers *workers, Error *error) {
  bool stop;
  if (workers->crew) {
    bool is_caller = pthread_equal(pthread_self(), workers->caller);
    if (is_caller && poll_interrupt(workers)) workers->stopping = true;
    stop = workers->stopping;
  } else {
    stop = poll_interrupt(workers);
  }
  return !stop || fail(error, FAULT_INTERRUPTED, "interrupted");
}

bool workers_proceed_now(Workers *workers, Error *error) {
  workers->next_poll_ns = 0;
  return workers_proceed(workers, error);
}

// The threads of one call to workers_run.
typedef struct Crew {
  Workers *workers;
  Task *task;
  void *context;
  atomic_size_t next, end; // `end` drops to the first task that failed
  atomic_uint next_worker;
  pthread_mutex_t lock;
  pthread_cond_t news; // a thread has finished, or a flag has been announced
  unsigned n_finished;
  Launch launch;
  Error *error;
} Crew;

// A task that is taken is run, even if an earlier one fails meanwhile: a later one may await it.
static bool take_task(Crew *crew, size_t *task) {
  *task = crew->next;
  while (*task < crew->end)
    if (atomic_compare_exchange_weak(&crew->next, task, *task + 1)) return true;
  return false;
}

static void work(Crew *crew, unsigned worker) {
  Error error;
  size_t task;
  while (take_task(crew, &task)) {
    bool ok = workers_proceed(crew->workers, &error);
    if (ok && crew->task(crew->context, task, worker, &error)) continue;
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
  launch_finish(&crew->launch);
  work(crew, ++crew->next_worker);
  pthread_mutex_lock(&crew->lock);
  crew->n_finished++;
  pthread_cond_broadcast(&crew->news);
  pthread_mutex_unlock(&crew->lock);
  return NULL;
}

// Returns how many started; the work gets done with any number.
static unsigned start_workers(Crew *crew, pthread_t *ids, unsigned wanted, bool goes_elsewhere) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes)) return 0;
  pthread_attr_setstacksize(&attributes, 2 * MIB);
  crew->launch.is_narrowed = false;
  if (goes_elsewhere) launch_elsewhere(&crew->launch, &attributes);
  // The program's signal handlers expect to run on its own threads.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  unsigned started = 0;
  while (started < wanted && !pthread_create(&ids[started], &attributes, run_worker, crew))
    started++;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_attr_destroy(&attributes);
  return started;
}

struct timespec next_poll_time(void) {
  uint64_t until = now_ns(CLOCK_REALTIME) + POLL_INTERVAL_NS;
  return (struct timespec){(time_t)(until / SECOND_NS), (long)(until % SECOND_NS)};
}

bool workers_lock(Workers *workers, pthread_mutex_t *lock, Error *error) {
  if (pthread_mutex_trylock(lock) == 0) return true;
#ifdef __APPLE__ // which has no timed locks
  (void)workers;
  (void)error;
  return pthread_mutex_lock(lock) == 0;
#else
  for (;;) {
    struct timespec deadline = next_poll_time();
    if (pthread_mutex_timedlock(lock, &deadline) == 0) return true;
    if (!workers_proceed(workers, error)) return false;
  }
#endif
}

// Under the crew's lock.
static void await_news(Crew *crew) {
  struct timespec deadline = next_poll_time();
  pthread_cond_timedwait(&crew->news, &crew->lock, &deadline);
}

// Only this thread can see an interrupt, so it keeps looking while it waits.
static void await_workers(Crew *crew, unsigned started) {
  for (bool done = false; !done;) {
    pthread_mutex_lock(&crew->lock);
    if (crew->n_finished < started) await_news(crew);
    done = crew->n_finished == started;
    pthread_mutex_unlock(&crew->lock);
    if (!done && poll_interrupt(crew->workers)) crew->workers->stopping = true;
  }
}

bool workers_await(Workers *workers, const atomic_bool *flag, Error *error) {
  if (*flag) return true;
  Crew *crew = workers->crew;
  assert(crew); // one thread does its tasks in order
  // Falling asleep and waking take longer than most turns do.
  uint64_t sleep_from = now_ns(CLOCK_MONOTONIC) + SPIN_NS;
  while (!*flag && now_ns(CLOCK_MONOTONIC) < sleep_from) sched_yield();
  while (!*flag) {
    if (!workers_proceed(workers, error)) return false;
    pthread_mutex_lock(&crew->lock);
    if (!*flag) await_news(crew);
    pthread_mutex_unlock(&crew->lock);
  }
  return true;
}

void workers_announce(Workers *workers, atomic_bool *flag) {
  *flag = true;
  Crew *crew = workers->crew;
  if (!crew) return;
  pthread_mutex_lock(&crew->lock);
  pthread_cond_broadcast(&crew->news);
  pthread_mutex_unlock(&crew->lock);
}

bool workers_run(Workers *workers, unsigned threads, size_t count, Task *task, void *context,
                 Error *error) {
  threads = (unsigned)min_u64(min_u64(threads, workers->threads), count);
  if (threads <= 1 || workers->crew) {
    for (size_t i = 0; i < count; i++)
      if (!workers_proceed(workers, error) || !task(context, i, 0, error)) return false;
    return true;
  }
  Crew crew = {.workers = workers,
               .task = task,
               .context = context,
               .end = count,
               .lock = PTHREAD_MUTEX_INITIALIZER,
               .news = PTHREAD_COND_INITIALIZER,
               .error = error};
  pthread_t ids[MAX_THREADS];
  workers->caller = pthread_self();
  workers->crew = &crew;
  unsigned started = start_workers(&crew, ids, threads - 1, true);
  // A sandbox may forbid choosing cores.
  if (started == 0) started = start_workers(&crew, ids, threads - 1, false);
  work(&crew, 0);
  await_workers(&crew, started);
  for (unsigned i = 0; i < started; i++) pthread_join(ids[i], NULL);
  pthread_cond_destroy(&crew.news);
  pthread_mutex_destroy(&crew.lock);
  workers->crew = NULL;
  if (atomic_exchange(&workers->stopping, false))
    return fail(error, FAULT_INTERRUPTED, "interrupted");
  return crew.end == count;
}
