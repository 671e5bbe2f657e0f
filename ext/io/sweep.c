#include "io/sweep.h"

#include <assert.h>
#include <stdlib.h>

#include "base/bounds.h"

enum { BLOCK_BYTES = 512 * KIB, WINDOW_BLOCKS = 64 };

typedef struct {
  const Sweep *sweep; // NULL while it holds nothing
  uint64_t start;
  char *bytes;
} Slot;

// The lock also guards the fronts of its sweeps.
struct Window {
  pthread_mutex_t lock;
  pthread_cond_t has_advanced;
  bool is_advancing;
  size_t oldest;
  Slot slots[WINDOW_BLOCKS];
};

Window *window_new(Error *error) {
  Window *window = allocate(sizeof *window, error);
  if (!window) return NULL;
  *window = (Window){.lock = PTHREAD_MUTEX_INITIALIZER, .has_advanced = PTHREAD_COND_INITIALIZER};
  return window;
}

void window_free(Window *window) {
  if (!window) return;
  for (size_t i = 0; i < WINDOW_BLOCKS; i++) free(window->slots[i].bytes);
  pthread_cond_destroy(&window->has_advanced);
  pthread_mutex_destroy(&window->lock);
  free(window);
}

static bool fill_and_consume(const Sweep *sweep, Slot *slot, size_t size, Error *error) {
  if (!workers_proceed(sweep->file->storage->workers, error)) return false;
  if (!slot->bytes) slot->bytes = allocate(BLOCK_BYTES, error);
  if (!slot->bytes) return false;
  if (!file_fetch(sweep->file, &(ReadRange){slot->start, size, slot->bytes}, 1, error))
    return false;
  sweep->consume(sweep->context, slot->bytes, size);
  return true;
}

// Under the lock, which it lets go of meanwhile, so that others can copy from the window.
static bool advance(Sweep *sweep, Error *error) {
  Window *window = sweep->window;
  assert(!window->is_advancing && sweep->front < sweep->file->size);
  Slot *slot = &window->slots[window->oldest];
  window->oldest = (window->oldest + 1) % WINDOW_BLOCKS;
  window->is_advancing = true;
  slot->sweep = NULL;
  slot->start = sweep->front;
  size_t size = min_u64(BLOCK_BYTES, sweep->file->size - sweep->front);

  pthread_mutex_unlock(&window->lock);
  bool ok = fill_and_consume(sweep, slot, size, error);
  pthread_mutex_lock(&window->lock);

  if (ok) {
    slot->sweep = sweep;
    sweep->front += size;
  }
  sweep->is_stuck = !ok;
  window->is_advancing = false;
  pthread_cond_broadcast(&window->has_advanced);
  return ok;
}

// Under the lock. A block that can't be read is left for sweep_finish to report, since it may be no
// part of what this reader wants.
static bool advance_past(Sweep *sweep, uint64_t offset, Error *error) {
  Window *window = sweep->window;
  while (sweep->front <= offset && !sweep->is_stuck) {
    if (window->is_advancing)
      pthread_cond_wait(&window->has_advanced, &window->lock);
    else if (!advance(sweep, error) && error_is_fatal(error))
      return false;
  }
  return true;
}

// Under the lock.
static bool copy_from_window(const Sweep *sweep, ReadRange part) {
  uint64_t within = part.offset % BLOCK_BYTES;
  for (size_t i = 0; i < WINDOW_BLOCKS; i++) {
    const Slot *slot = &sweep->window->slots[i];
    if (slot->sweep != sweep || slot->start != part.offset - within) continue;
    memcpy(part.out, slot->bytes + within, part.size);
    return true;
  }
  return false;
}

// The part lies within one block.
static bool read_part(Sweep *sweep, ReadRange part, Error *error) {
  if (!workers_proceed(sweep->file->storage->workers, error)) return false;
  pthread_mutex_lock(&sweep->window->lock);
  bool ok = part.offset >= sweep->expected_end || advance_past(sweep, part.offset, error);
  bool is_copied = ok && copy_from_window(sweep, part);
  pthread_mutex_unlock(&sweep->window->lock);
  if (!ok) return false;
  return is_copied || file_fetch(sweep->file, &part, 1, error);
}

static bool read_range(FileTap *tap, ReadRange range, Error *error) {
  for (size_t done = 0; done < range.size;) {
    uint64_t offset = range.offset + done;
    size_t size = min_u64(range.size - done, BLOCK_BYTES - offset % BLOCK_BYTES);
    if (!read_part((Sweep *)tap, (ReadRange){offset, size, (char *)range.out + done}, error))
      return false;
    done += size;
  }
  return true;
}

// A few bytes are announced for the sake of the header around them.
static void expect(FileTap *tap, uint64_t offset, uint64_t size) {
  Sweep *sweep = (Sweep *)tap;
  if (size < sweep->file->store->block_bytes) return;
  sweep->expected_end = max_u64(sweep->expected_end, offset + size);
}

void sweep_start(Sweep *sweep, File *file, Window *window, SweepConsumer *consume, void *context) {
  assert(file->store && !file->tap);
  *sweep = (Sweep){{read_range, expect}, file, window, consume, .context = context};
  file->tap = &sweep->tap;
}

bool sweep_finish(Sweep *sweep, Error *error) {
  File *file = sweep->file;
  file_expect(file, sweep->front, file->size - sweep->front);
  bool ok = true;
  pthread_mutex_lock(&sweep->window->lock);
  while (ok && sweep->front < file->size) ok = advance(sweep, error);
  pthread_mutex_unlock(&sweep->window->lock);
  return ok && file_unchanged(file, error);
}

void sweep_stop(Sweep *sweep) { sweep->file->tap = NULL; }
