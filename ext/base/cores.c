#include "base/cores.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/text.h"

static uint64_t allowed_cores(void) {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return (uint64_t)CPU_COUNT(&cores);
#endif
  long online = sysconf(_SC_NPROCESSORS_ONLN);
  return online > 0 ? (uint64_t)online : 1;
}

// A container sees its own control group at the root. The file holds the time that it may use and
// the period in which, or "max" for no limit.
static uint64_t quota_in_cores(void) {
  int file = open("/sys/fs/cgroup/cpu.max", O_RDONLY | O_CLOEXEC);
  if (file < 0) return UINT64_MAX;
  char line[64];
  ssize_t size = read(file, line, sizeof line);
  close(file);
  Text rest = {line, size > 0 ? (size_t)size : 0};
  uint64_t time, period;
  if (!text_take_number(&rest, &time) || !text_take(&rest, " ")) return UINT64_MAX;
  if (!text_take_number(&rest, &period) || period == 0) return UINT64_MAX;
  return max_u64(divide_up(time, period), 1);
}

uint64_t usable_cores(uint64_t *quota) {
  if (*quota == 0) *quota = quota_in_cores();
  return min_u64(allowed_cores(), *quota);
}

void launch_elsewhere(Launch *launch, pthread_attr_t *attributes) {
#ifdef __GLIBC__
  int own = sched_getcpu();
  if (own < 0 || sched_getaffinity(0, sizeof launch->allowed, &launch->allowed)) return;
  cpu_set_t others = launch->allowed;
  CPU_CLR(own, &others);
  if (CPU_COUNT(&others) == 0) return;
  launch->is_narrowed = pthread_attr_setaffinity_np(attributes, sizeof others, &others) == 0;
#else
  (void)launch;
  (void)attributes;
#endif
}

void launch_finish(const Launch *launch) {
#ifdef __GLIBC__
  if (launch->is_narrowed) sched_setaffinity(0, sizeof launch->allowed, &launch->allowed);
#else
  (void)launch;
#endif
}
