#include "remote/segments.h"

#include "remote/download.h"
#include "remote/segment_plan.h"

enum {
  BUDGET_BYTES = 88 * MIB,
  PASSED_BYTES = 12 * MIB, // how far readers go on before a segment that they have left is spare
  MOST_TRANSFERS = 32,
  MOST_LOOKED_AHEAD = 256,
};

void segments_init(Segments *segments, Client *client) {
  *segments = (Segments){.client = client, .n_streams = 1};
  TAILQ_INIT(&segments->plan);
  TAILQ_INIT(&segments->loaded);
}

void segments_drop(Segments *segments, RemoteFile *file) {
  while (file->segments.count) segment_remove(file->segments.items[file->segments.count - 1]);
  for (size_t i = 0; i < RECENT_FILES; i++)
    if (segments->recent[i] == file) segments->recent[i] = NULL;
  segments_free_spare(segments);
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
  uint64_t unwanted = min_u64(2 * (uint64_t)REMOTE_BLOCK_BYTES, segment->size / 8);
  return segment->bytes_read + unwanted >= segment->size;
}

// What was fetched ahead, and has been neither read nor wanted for long, was fetched in vain.
static bool is_spare(const Segment *segment, bool is_urgent) {
  uint64_t age = segment->all->clock - segment->wanted_at;
  if (segment->was_read && is_urgent) return age >= PASSED_BYTES;
  if (segment->was_read) return age >= (is_used_up(segment) ? PASSED_BYTES : AHEAD_BYTES / 2);
  return age >= AHEAD_BYTES * min_u64(segment->all->n_streams, 2);
}

// One that readers have yet to finish stays in the plan, so that it comes again in one request. A
// block or two would anyway, and scattered reads would fill the plan with those.
static void evict(Segment *segment) {
  bool is_unfinished = !is_used_up(segment) && segment->size > 2 * (uint64_t)REMOTE_BLOCK_BYTES;
  bool has_future = !segment->is_touched || (is_unfinished && !segment->was_unloaded);
  if (!has_future) {
    segment_remove(segment);
    return;
  }
  segment_unload(segment);
  segment_await_reader_again(segment);
  segment->was_unloaded = true;
  segment->was_read = false;
}

static bool make_room(Segments *all, size_t size, bool is_urgent) {
  Segment *next = TAILQ_FIRST(&all->loaded);
  while (next && all->loaded_bytes + size > BUDGET_BYTES) {
    Segment *segment = next;
    next = TAILQ_NEXT(segment, in_loaded);
    bool is_busy = segment->readers || segment_is_running(segment);
    if (!is_busy && is_spare(segment, is_urgent)) evict(segment);
  }
  return all->loaded_bytes + size <= BUDGET_BYTES;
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
      if (!segment_start(segment, error)) return false;
    }
  }
  return true;
}

// A reader has come to the segment for the first time.
static bool arrive(Segment *segment, Error *error) {
  Segments *all = segment->all;
  if (!segment->bytes) {
    // What a reader waits for may pass the budget, by what has just been read or is being read.
    if (!make_room(all, segment->size, false)) make_room(all, segment->size, true);
    if (!segment_start(segment, error)) return false;
  }
  segment->is_touched = segment->was_read = true;
  segment->file->n_untouched--;
  all->clock += segment->size;
  note_arrival(all, segment->file);
  if (!plan_guess(segment, error) || !start_following(segment, error)) return false;
  client_advance(all->client);
  return true;
}

// Waits for its first `size` bytes. The caller counts as one of its readers.
static bool await_bytes(Segment *segment, size_t size, Error *error) {
  if (!segment->is_touched && !arrive(segment, error)) return false;
  while (segment_is_running(segment) && segment->download->n_ready < size)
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
  // It may have made way for others since it was planned.
  if (!segment_at(file, range->offset) && !plan_reads(all, file, range, 1, error)) return false;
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
  plan_note_read(segment, within, size);
  *range = (ReadRange){range->offset + size, range->size - size, (char *)range->out + size};
  return ok;
}

bool segments_read(Segments *segments, RemoteFile *file, const ReadRange *ranges, size_t count,
                   Error *error) {
  if (!plan_reads(segments, file, ranges, count, error)) return false;
  for (size_t i = 0; i < count; i++)
    for (ReadRange rest = ranges[i]; rest.size;)
      if (!read_some(segments, file, &rest, error)) return false;
  return workers_proceed(segments->client->workers, error);
}
