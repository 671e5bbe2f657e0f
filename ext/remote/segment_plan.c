#include "remote/segment_plan.h"

enum {
  BLOCKS_IN_MASK = 64,
  LARGEST_SEGMENT = BLOCKS_IN_MASK * REMOTE_BLOCK_BYTES,
  JOINED_GAP = 256 * KIB,   // costs less than another request
  JOINED_WITHIN = 24 * MIB, // of a forecast: what is read much later would wait in memory
  THREADS_APART = 2 * MIB,  // the engine's share
  MOST_PLANNED = 16384,
  STEPS_OF_A_STREAK = 3,
};

// A range that is to have segments.
typedef struct {
  RemoteFile *file;
  uint64_t start, end;
  uint64_t most; // bytes in each
  bool is_foretold;
} Wish;

static uint64_t round_up_to_block(uint64_t size) {
  return divide_up(size, REMOTE_BLOCK_BYTES) * REMOTE_BLOCK_BYTES;
}

// A few MiB come sooner on several connections.
static uint64_t segment_size_for(uint64_t size) {
  return min_u64(max_u64(round_up_to_block(size / 8), SMALLEST_SPLIT), LARGEST_SEGMENT);
}

static bool is_short(Wish wish) { return wish.end - wish.start < REMOTE_BLOCK_BYTES; }

static bool comes_whole(const RemoteFile *file) {
  bool is_small = file->status.kind == PATH_FILE && file->status.size <= SMALLEST_SPLIT;
  return is_small || file->ignores_ranges;
}

// What is worth fetching for the wish. The bytes beside a long range that is foretold are left out,
// since they may be wanted at quite another time.
static Wish widened(Wish wish) {
  const RemoteFile *file = wish.file;
  if (!wish.is_foretold || is_short(wish)) {
    wish.start -= wish.start % REMOTE_BLOCK_BYTES;
    wish.end = round_up_to_block(wish.end);
  }
  if (file->status.kind == PATH_FILE) wish.end = min_u64(wish.end, file->status.size);
  if (comes_whole(file)) {
    wish.start = 0;
    wish.end = wish.most = file->status.size;
  }
  return wish;
}

static bool is_in_forecast(const Segment *segment) {
  return segment->turn > segment->all->forecast.start;
}

// A forecast starts wherever its first segment is in the plan, so that what was guessed still
// follows it.
static void give_turn(Segment *segment) {
  Segments *all = segment->all;
  Forecast *forecast = &all->forecast;
  if (forecast->last) {
    TAILQ_REMOVE(&all->plan, segment, in_plan);
    TAILQ_INSERT_AFTER(&all->plan, forecast->last, segment, in_plan);
  }
  forecast->last = segment;
  forecast->end += segment->size;
  segment->turn = forecast->end;
}

// Whether the wish moves a segment that an earlier forecast, a read or a guess had planned. A
// header is no reason to move one that is still to be read.
static bool claims(Wish wish, const Segment *segment) {
  if (!wish.is_foretold || is_in_forecast(segment)) return false;
  if (is_short(wish) && !segment->is_touched) return false;
  return segment->offset < wish.end && wish.start < segment_end(segment);
}

// Unless it is in memory and will be read soon, it is better fetched with its neighbours. Returns
// whether it is still there.
static bool requeue(Segment *segment) {
  const Forecast *forecast = &segment->all->forecast;
  bool is_in_use = segment->readers || segment->download;
  bool is_ready_in_time = segment->bytes && forecast->end - forecast->start < AHEAD_BYTES;
  if (!is_in_use && !is_ready_in_time) {
    segment_remove(segment);
    return false;
  }
  segment_await_reader_again(segment);
  segment->was_read = segment->was_unloaded = false;
  give_turn(segment);
  return true;
}

// A distributed checkpoint's ranges go from file to file, and come back to where they left off.
static bool try_to_lengthen(Segment *before, Segment planned, uint64_t most) {
  Forecast *forecast = &before->all->forecast;
  if (!is_in_forecast(before) || before->bytes) return false;
  uint64_t size = segment_end(&planned) - before->offset;
  if (planned.offset - segment_end(before) >= REMOTE_BLOCK_BYTES || size > most) return false;
  if (forecast->end - before->turn > JOINED_WITHIN) return false;
  before->size = size;
  forecast->end += planned.size;
  return true;
}

static bool join_or_add(Wish wish, Segment *before, Segment planned, Error *error) {
  if (wish.is_foretold && before && try_to_lengthen(before, planned, wish.most)) return true;
  Segment *segment = segment_add(planned, error);
  if (segment && wish.is_foretold) give_turn(segment);
  return segment;
}

// Gives segments to whatever in the range has none. The first always gets one.
static bool plan(Segments *all, Wish wish, Error *error) {
  RemoteFile *file = wish.file;
  Wish wide = widened(wish);
  bool is_first = true;
  for (uint64_t at = wide.start; at < wide.end;) {
    size_t place = segment_place(file, at);
    Segment *next = place < file->segments.count ? file->segments.items[place] : NULL;
    if (next && next->offset <= at) {
      if (!claims(wish, next) || requeue(next)) at = segment_end(next);
      continue;
    }
    if (!is_first && all->count >= MOST_PLANNED && !file->ignores_ranges) break;
    uint64_t size = min_u64(wide.most, min_u64(wide.end, next ? next->offset : wide.end) - at);
    Segment *before = place > 0 ? file->segments.items[place - 1] : NULL;
    Segment planned = {all, file, at, size, .is_step = is_first};
    at += size;
    // The rest of a block is worth a longer request, but not one of its own.
    bool is_beside = at <= wish.start || planned.offset >= wish.end;
    if (is_beside && !comes_whole(file)) continue;
    if (!join_or_add(wide, before, planned, error)) return false;
    is_first = false;
  }
  return true;
}

bool plan_foretold(Segments *all, RemoteFile *file, uint64_t offset, uint64_t size, Error *error) {
  if (size == 0 || (all->count >= MOST_PLANNED && file->segments.count)) return true;
  Forecast *forecast = &all->forecast;
  if (!forecast->is_open) *forecast = (Forecast){forecast->end, forecast->end, .is_open = true};
  bool is_new_file = file->foretold_at <= forecast->start;
  forecast->n_files += is_new_file;
  if (is_new_file) file->foretold_end = 0;
  if (size >= REMOTE_BLOCK_BYTES) file->foretold_end = max_u64(file->foretold_end, offset + size);
  uint64_t most = segment_size_for(forecast->end - forecast->start + size);
  bool ok = plan(all, (Wish){file, offset, offset + size, most, .is_foretold = true}, error);
  file->foretold_at = forecast->end;
  return ok;
}

bool plan_reads(Segments *all, RemoteFile *file, const ReadRange *ranges, size_t count,
                Error *error) {
  all->forecast.is_open = false;
  for (size_t i = 0; i < count;) {
    uint64_t start = ranges[i].offset, end = start;
    for (; i < count && ranges[i].offset <= end + JOINED_GAP; i++)
      end = max_u64(end, ranges[i].offset + ranges[i].size);
    Wish wish = {file, start, end, .most = segment_size_for(end - start)};
    if (end > start && !plan(all, wish, error)) return false;
  }
  return true;
}

// Takes the segment into its file's streak, or starts a new one there.
static void extend_streak(const Segment *segment) {
  const Segments *all = segment->all;
  Streak *streak = &segment->file->streak;
  // Threads that share a range read well apart from each other.
  bool is_bulk = segment->size >= JOINED_GAP && !segment->turn;
  uint64_t spread = is_bulk ? all->client->workers->threads * (uint64_t)THREADS_APART : 0;
  bool is_behind = segment->offset + spread < streak->start;
  bool is_beyond = segment->offset > streak->end + JOINED_GAP + streak->bytes_read + spread;
  if (is_behind || is_beyond) *streak = (Streak){.start = segment->offset};
  streak->start = min_u64(streak->start, segment->offset);
  // Tiny neighbours bring the reader to one block again and again, which is no progress.
  streak->n_steps += segment->is_step && segment_end(segment) > streak->end;
  streak->end = max_u64(streak->end, segment_end(segment));
}

// A reader that has asked for several ranges in a row, and skips little, is likely to go on. What
// is fetched on that guess is in proportion to what it has read.
bool plan_guess(const Segment *segment, Error *error) {
  Segments *all = segment->all;
  const Streak *streak = &segment->file->streak;
  extend_streak(segment);
  bool is_dense = streak->bytes_read >= (segment->offset - streak->start) / 2;
  if (streak->n_steps < STEPS_OF_A_STREAK || !is_dense) return true;
  uint64_t n_files = max_u64(all->n_streams, all->forecast.n_files);
  uint64_t ahead = min_u64(4 * streak->bytes_read, AHEAD_BYTES / n_files);
  uint64_t size = REMOTE_BLOCK_BYTES;
  while (size < LARGEST_SEGMENT && size < ahead / 4) size *= 2;
  uint64_t end = (streak->end + ahead) / size * size;
  // What a forecast skips is not wanted now, and has often been read already.
  uint64_t start = max_u64(streak->end, is_in_forecast(segment) ? segment->file->foretold_end : 0);
  if (end <= start) return true;
  return plan(all, (Wish){segment->file, start, end, .most = size}, error);
}

// To a streak, a few bytes count as their whole block, and only once.
void plan_note_read(Segment *segment, size_t within, size_t size) {
  segment->bytes_read += size;
  Streak *streak = &segment->file->streak;
  if (segment->offset < streak->start || segment->offset >= streak->end) return;
  uint64_t end = min_u64(divide_up(within + size, REMOTE_BLOCK_BYTES), BLOCKS_IN_MASK);
  for (uint64_t block = within / REMOTE_BLOCK_BYTES; block < end; block++) {
    uint64_t bit = (uint64_t)1 << block;
    if (!(segment->blocks_read & bit)) streak->bytes_read += REMOTE_BLOCK_BYTES;
    segment->blocks_read |= bit;
  }
}
