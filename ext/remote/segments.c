#include "remote/segments.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/pages.h"
#include "remote/download.h"

enum {
  LARGEST_SEGMENT = 4 * MIB,
  JOINED_GAP = 256 * KIB, // costs less than another request
  AHEAD_BYTES = 72 * MIB,
  BUDGET_BYTES = 88 * MIB,
  PASSED_BYTES = 12 * MIB, // how far readers go on before a segment that they have left is spare
  MOST_TRANSFERS = 32,
  MOST_LOOKED_AHEAD = 256,
  MOST_PLANNED = 16384,
  STEPS_OF_A_STREAK = 3,
};

typedef struct Segment {
  Segments *all;
  RemoteFile *file;
  uint64_t offset;
  size_t size;
  char *bytes;        // NULL until it is started
  Download *download; // while it is on its way, and if it has failed
  unsigned readers;   // that are waiting for it, or copying from it
  bool is_touched;    // a reader has come to it
  bool was_read;      // at any time, even if it is expected again
  bool was_unloaded;
  uint64_t bytes_read;
  bool is_step;       // it is the first of a range that was asked for
  uint64_t wanted_at; // by the clock
  TAILQ_ENTRY(Segment) in_plan, in_loaded;
} Segment;

void segments_init(Segments *segments, Client *client) {
  *segments = (Segments){.client = client, .n_streams = 1};
  TAILQ_INIT(&segments->plan);
  TAILQ_INIT(&segments->loaded);
}

static uint64_t end_of(const Segment *segment) { return segment->offset + segment->size; }

static bool is_running(const Segment *segment) {
  return segment->download && !segment->download->has_failed;
}

// The place of the file's first segment that ends after `offset`.
static size_t place_of(const RemoteFile *file, uint64_t offset) {
  size_t first = 0;
  for (size_t end = file->segments.count; first < end;) {
    size_t middle = (first + end) / 2;
    if (end_of(file->segments.items[middle]) <= offset)
      first = middle + 1;
    else
      end = middle;
  }
  return first;
}

static Segment *segment_at(const RemoteFile *file, uint64_t offset) {
  size_t place = place_of(file, offset);
  Segment *segment = place < file->segments.count ? file->segments.items[place] : NULL;
  return segment && segment->offset <= offset ? segment : NULL;
}

static bool add_segment(Segments *all, size_t place, Segment planned, Error *error) {
  RemoteFile *file = planned.file;
  Segment *segment = allocate(sizeof *segment, error);
  if (!segment || !APPEND(&file->arena, file->segments, segment, error)) {
    free(segment);
    return false;
  }
  *segment = planned;
  Segment **at = file->segments.items + place;
  memmove(at + 1, at, (file->segments.count - 1 - place) * sizeof(Segment *));
  *at = segment;
  file->n_untouched++;
  TAILQ_INSERT_TAIL(&all->plan, segment, in_plan);
  all->count++;
  return true;
}

// Large ones are mapped, since malloc would keep what each thread frees for that thread alone.
static char *take_memory(Segments *all, size_t size, Error *error) {
  if (size < SMALLEST_SPLIT) return allocate(size, error);
  if (all->spare && all->spare_size == size) {
    char *spare = all->spare;
    all->spare = NULL;
    return spare;
  }
  char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (bytes == MAP_FAILED) {
    fail_memory(error);
    return NULL;
  }
  ask_for_huge_pages(bytes, size);
  populate_pages(bytes, size);
  return bytes;
}

static void drop_spare(Segments *all) {
  if (all->spare) munmap(all->spare, all->spare_size);
  all->spare = NULL;
}

static void give_back_memory(Segments *all, char *bytes, size_t size) {
  if (size < SMALLEST_SPLIT) {
    free(bytes);
    return;
  }
  drop_spare(all);
  all->spare = bytes;
  all->spare_size = size;
}

static void end_download(Segment *segment) {
  exchange_clear(&segment->download->exchange);
  free(segment->download);
  segment->download = NULL;
}

static void unload(Segment *segment) {
  segment->file->n_running -= is_running(segment);
  if (segment->download) end_download(segment);
  if (!segment->bytes) return;
  TAILQ_REMOVE(&segment->all->loaded, segment, in_loaded);
  segment->all->loaded_bytes -= segment->size;
  give_back_memory(segment->all, segment->bytes, segment->size);
  segment->bytes = NULL;
}

static void await_reader_again(Segment *segment) {
  segment->file->n_untouched += segment->is_touched;
  segment->is_touched = false;
}

static void remove_segment(Segment *segment) {
  assert(segment->readers == 0);
  Segments *all = segment->all;
  RemoteFile *file = segment->file;
  size_t place = place_of(file, segment->offset);
  Segment **at = file->segments.items + place;
  memmove(at, at + 1, (--file->segments.count - place) * sizeof(Segment *));
  file->n_untouched -= !segment->is_touched;
  unload(segment);
  TAILQ_REMOVE(&all->plan, segment, in_plan);
  all->count--;
  free(segment);
}

void segments_drop(Segments *segments, RemoteFile *file) {
  while (file->segments.count) remove_segment(file->segments.items[file->segments.count - 1]);
  for (size_t i = 0; i < RECENT_FILES; i++)
    if (segments->recent[i] == file) segments->recent[i] = NULL;
  drop_spare(segments);
}

static uint64_t round_up_to_block(uint64_t size) {
  return divide_up(size, REMOTE_BLOCK_BYTES) * REMOTE_BLOCK_BYTES;
}

static void requeue(Segment *segment) {
  await_reader_again(segment);
  TAILQ_REMOVE(&segment->all->plan, segment, in_plan);
  TAILQ_INSERT_TAIL(&segment->all->plan, segment, in_plan);
}

// Gives segments of up to `most` bytes to whatever in the range has none. The first always gets
// one.
// If the range is foretold, those in it that have been read take their turn again.
static bool plan(Segments *all, RemoteFile *file, uint64_t start, uint64_t end, uint64_t most,
                 bool is_foretold, Error *error) {
  start -= start % REMOTE_BLOCK_BYTES;
  end = round_up_to_block(end);
  if (file->status.kind == PATH_FILE) end = min_u64(end, file->status.size);
  bool is_small = file->status.kind == PATH_FILE && file->status.size <= SMALLEST_SPLIT;
  if (file->ignores_ranges || is_small) {
    start = 0;
    end = file->status.size;
    most = end;
  }
  bool is_first = true;
  for (size_t place = place_of(file, start); start < end; place++) {
    Segment *next = place < file->segments.count ? file->segments.items[place] : NULL;
    if (next && next->offset <= start) {
      if (is_foretold && next->is_touched) requeue(next);
      start = end_of(next);
      continue;
    }
    if (!is_first && all->count >= MOST_PLANNED && !file->ignores_ranges) break;
    uint64_t size = min_u64(most, min_u64(end, next ? next->offset : end) - start);
    if (!add_segment(all, place, (Segment){all, file, start, size, .is_step = is_first}, error))
      return false;
    start += size;
    is_first = false;
  }
  return true;
}

// A range of a few MiB comes sooner on several connections.
static uint64_t segment_size_for(uint64_t size) {
  return min_u64(max_u64(round_up_to_block(size / 8), SMALLEST_SPLIT), LARGEST_SEGMENT);
}

bool segments_expect(Segments *segments, RemoteFile *file, uint64_t offset, uint64_t size,
                     Error *error) {
  if (size == 0 || (segments->count >= MOST_PLANNED && file->segments.count)) return true;
  return plan(segments, file, offset, offset + size, segment_size_for(size), true, error);
}

static void note_wanted(Segment *segment) {
  Segments *all = segment->all;
  segment->wanted_at = all->clock;
  TAILQ_REMOVE(&all->loaded, segment, in_loaded);
  TAILQ_INSERT_TAIL(&all->loaded, segment, in_loaded);
}

// Files that are being read side by side, as in a comparison, share what may be fetched ahead.
static void note_arrival(Segments *all, RemoteFile *file) {
  all->recent[all->n_arrivals++ % RECENT_FILES] = file;
  size_t count = 0;
  all->n_passes++;
  for (size_t i = 0; i < RECENT_FILES; i++) {
    RemoteFile *each = all->recent[i];
    if (!each || each->pass == all->n_passes) continue;
    each->pass = all->n_passes;
    count += each->n_untouched > 0;
  }
  all->n_streams = max_u64(count, 1);
}

// Its first and last blocks may hold what nobody wants.
static bool is_used_up(const Segment *segment) {
  return segment->bytes_read + 2 * (uint64_t)REMOTE_BLOCK_BYTES >= segment->size;
}

// What was fetched ahead, and has been neither read nor wanted for long, was fetched in vain.
static bool is_spare(const Segment *segment, bool is_urgent) {
  uint64_t age = segment->all->clock - segment->wanted_at;
  if (segment->was_read && is_urgent) return age >= PASSED_BYTES;
  if (segment->was_read) return age >= (is_used_up(segment) ? PASSED_BYTES : AHEAD_BYTES / 2);
  return age >= AHEAD_BYTES * min_u64(segment->all->n_streams, 2);
}

// One that readers have yet to finish stays in the plan, so that it comes again in one request.
static void evict(Segment *segment) {
  bool has_future = !segment->is_touched || (!is_used_up(segment) && !segment->was_unloaded);
  if (!has_future) {
    remove_segment(segment);
    return;
  }
  unload(segment);
  await_reader_again(segment);
  segment->was_unloaded = true;
  segment->was_read = false;
}

static bool make_room(Segments *all, size_t size, bool is_urgent) {
  Segment *next = TAILQ_FIRST(&all->loaded);
  while (next && all->loaded_bytes + size > BUDGET_BYTES) {
    Segment *segment = next;
    next = TAILQ_NEXT(segment, in_loaded);
    bool is_busy = segment->readers || is_running(segment);
    if (!is_busy && is_spare(segment, is_urgent)) evict(segment);
  }
  return all->loaded_bytes + size <= BUDGET_BYTES;
}

static void finish_download(Download *download) {
  Segment *segment = download->owner;
  segment->file->n_running--;
  if (!download->has_failed) end_download(segment);
}

static bool start(Segment *segment, Error *error) {
  Segments *all = segment->all;
  Download *download = allocate(sizeof *download, error);
  char *bytes = download ? take_memory(all, segment->size, error) : NULL;
  if (!bytes) {
    free(download);
    return false;
  }
  *download = (Download){segment->file, segment->offset, segment->size,
                         bytes,         finish_download, .owner = segment};
  segment->bytes = bytes;
  segment->download = download;
  segment->wanted_at = all->clock;
  segment->file->n_running++;
  TAILQ_INSERT_TAIL(&all->loaded, segment, in_loaded);
  all->loaded_bytes += segment->size;
  download_start(download, all->client);
  return true;
}

// Services count the requests for a signed URL, so one segment asks while the others wait.
static bool awaits_shortcut(const RemoteFile *file) {
  bool is_redirected = file->source.is_redirected || file->was_redirected;
  return is_redirected && !file->shortcut.is_known && file->n_running;
}

// False if this pass over the plan has already given the segment's file its share.
static bool take_share(const Segment *segment) {
  const Segments *all = segment->all;
  RemoteFile *file = segment->file;
  if (file->pass != all->n_passes) file->bytes_ahead = 0;
  file->pass = all->n_passes;
  if (file->bytes_ahead >= AHEAD_BYTES / all->n_streams) return false;
  file->bytes_ahead += segment->size;
  return true;
}

static bool start_following(const Segment *from, Error *error) {
  Segments *all = from->all;
  uint64_t ahead = 0;
  all->n_passes++;
  Segment *segment = TAILQ_NEXT(from, in_plan);
  for (size_t i = 0; segment && i < MOST_LOOKED_AHEAD;
       i++, segment = TAILQ_NEXT(segment, in_plan)) {
    if (segment->is_touched || segment->file->failure || !take_share(segment)) continue;
    ahead += segment->size;
    if (ahead > AHEAD_BYTES) break;
    if (segment->bytes) {
      note_wanted(segment);
    } else if (!awaits_shortcut(segment->file)) {
      if (all->client->n_transfers >= MOST_TRANSFERS || !make_room(all, segment->size, false))
        break;
      if (!start(segment, error)) return false;
    }
  }
  return true;
}

// A reader that has asked for several ranges in a row, and skips little, is likely to go on. What
// is fetched on that guess is in proportion to what it has read.
static bool follow_streak(const Segment *segment, Error *error) {
  Streak *streak = &segment->file->streak;
  uint64_t slack = JOINED_GAP + streak->bytes_read;
  if (segment->offset < streak->start || segment->offset > streak->end + slack)
    *streak = (Streak){.start = segment->offset};
  streak->end = max_u64(streak->end, end_of(segment));
  streak->n_steps += segment->is_step;
  bool is_dense = streak->bytes_read >= (segment->offset - streak->start) / 2;
  if (streak->n_steps < STEPS_OF_A_STREAK || !is_dense) return true;
  uint64_t ahead = min_u64(4 * streak->bytes_read, AHEAD_BYTES / segment->all->n_streams);
  uint64_t size = REMOTE_BLOCK_BYTES;
  while (size < LARGEST_SEGMENT && size < ahead / 4) size *= 2;
  uint64_t end = (streak->end + ahead) / size * size;
  return end <= streak->end ||
         plan(segment->all, segment->file, streak->end, end, size, false, error);
}

// A reader has come to the segment for the first time.
static bool arrive(Segment *segment, Error *error) {
  Segments *all = segment->all;
  if (!segment->bytes) {
    // What a reader waits for may pass the budget, by what has just been read or is being read.
    if (!make_room(all, segment->size, false)) make_room(all, segment->size, true);
    if (!start(segment, error)) return false;
  }
  segment->is_touched = segment->was_read = true;
  segment->file->n_untouched--;
  all->clock += segment->size;
  note_arrival(all, segment->file);
  if (!follow_streak(segment, error) || !start_following(segment, error)) return false;
  client_advance(all->client);
  return true;
}

// Waits for its first `size` bytes. The caller counts as one of its readers.
static bool await_bytes(Segment *segment, size_t size, Error *error) {
  if (!segment->is_touched && !arrive(segment, error)) return false;
  while (is_running(segment) && segment->download->n_ready < size)
    if (!start_following(segment, error) || !client_wait(segment->all->client, error)) return false;
  note_wanted(segment);
  if (!segment->download || !segment->download->has_failed) return true;
  *error = *download_error(segment->download);
  return false;
}

bool segments_await_size(RemoteFile *file, Error *error) {
  if (file->segments.count == 0) return true; // it has come, and has made way for others
  Segment *segment = file->segments.items[0];
  segment->readers++;
  bool ok = await_bytes(segment, segment->size, error);
  segment->readers--;
  return ok;
}

// Copies what one segment has of the range, and takes that off the range.
static bool read_some(Segments *all, RemoteFile *file, ReadRange *range, Error *error) {
  uint64_t end = range->offset + range->size;
  if (!segment_at(file, range->offset) &&
      !plan(all, file, range->offset, end, segment_size_for(range->size), false, error))
    return false;
  Segment *segment = segment_at(file, range->offset);
  size_t within = range->offset - segment->offset;
  size_t size = min_u64(range->size, segment->size - within);
  segment->readers++;
  bool ok = await_bytes(segment, within + size, error);
  if (ok) {
    client_unlock(all->client);
    memcpy(range->out, segment->bytes + within, size);
    client_lock(all->client);
  }
  segment->readers--;
  segment->bytes_read += size;
  file->streak.bytes_read += size;
  *range = (ReadRange){range->offset + size, range->size - size, (char *)range->out + size};
  return ok;
}

static bool expect_joined(Segments *all, RemoteFile *file, const ReadRange *ranges, size_t count,
                          Error *error) {
  for (size_t i = 0; i < count;) {
    uint64_t start = ranges[i].offset, end = start;
    for (; i < count && ranges[i].offset <= end + JOINED_GAP; i++)
      end = max_u64(end, ranges[i].offset + ranges[i].size);
    if (end > start && !plan(all, file, start, end, segment_size_for(end - start), false, error))
      return false;
  }
  return true;
}

bool segments_read(Segments *segments, RemoteFile *file, const ReadRange *ranges, size_t count,
                   Error *error) {
  if (!expect_joined(segments, file, ranges, count, error)) return false;
  for (size_t i = 0; i < count; i++)
    for (ReadRange rest = ranges[i]; rest.size;)
      if (!read_some(segments, file, &rest, error)) return false;
  return workers_proceed(segments->client->workers, error);
}
