// A stream goes forwards only, and going back means starting again. So a run that keeps being read
// out of order is inflated once more, into a scratch file, and read from there.
#include "io/inflater.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/bounds.h"
#include "io/scratch.h"

enum { STEP_BYTES = 64 * KIB, PASSES_BEFORE_SCRATCH = 3, SMALLEST_SCRATCH = MIB };

struct Inflater {
  CompressedRun run;
  pthread_mutex_t lock;
  bool is_started;
  uint64_t fetched, position; // in the stored bytes, and in the inflated
  uint64_t work;              // bytes inflated, in all passes
  int scratch;                // a descriptor, or -1
  Text input;                 // what is left of `fetched_bytes`
  char fetched_bytes[STEP_BYTES], skipped_bytes[STEP_BYTES];
  max_align_t state[]; // the codec's
};

// A run that is all of a file may be what a failed download has left in that file's place.
static bool check_is_no_placeholder(const CompressedRun *run, Error *error) {
  if (run->stored_size != run->file->size) return true;
  char bytes[64];
  Text head = {bytes, min_u64(sizeof bytes, run->stored_size)};
  if (!file_read(run->file, 0, head.size, bytes, error)) return false;
  return refuse_placeholder(head, error) || fail_within(error, "%s", file_label(run->file));
}

bool fail_corrupt(const CompressedRun *run, Error *error) {
  if (!check_is_no_placeholder(run, error)) return false;
  return malformed(error, "the %s at offset %" PRIu64 " is corrupt or ends early", run->codec->name,
                   run->offset);
}

Inflater *inflater_new(const CompressedRun *run, size_t *bytes, Error *error) {
  const Codec *codec = run->codec;
  *bytes = sizeof(Inflater) + codec->state_bytes + min_u64(codec->window_bytes, run->size);
  Inflater *inflater = allocate(sizeof(Inflater) + codec->state_bytes, error);
  if (!inflater) return NULL;
  if (codec->stop) memset(inflater->state, 0, codec->state_bytes);
  inflater->run = *run;
  inflater->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
  inflater->is_started = false;
  inflater->work = 0;
  inflater->scratch = -1;
  return inflater;
}

void inflater_free(Inflater *inflater) {
  if (inflater->run.codec->stop) inflater->run.codec->stop(inflater->state);
  if (inflater->scratch >= 0) close(inflater->scratch);
  pthread_mutex_destroy(&inflater->lock);
  free(inflater);
}

static void start(Inflater *inflater) {
  inflater->run.codec->start(inflater->state);
  inflater->is_started = true;
  inflater->fetched = inflater->position = 0;
  inflater->input = (Text){inflater->fetched_bytes, 0};
}

// It fetches little for a little, since listing reads only the start of each member.
static bool fetch(Inflater *inflater, size_t wanted, Error *error) {
  const CompressedRun *run = &inflater->run;
  size_t size = min_u64(min_u64(wanted + KIB, STEP_BYTES), run->stored_size - inflater->fetched);
  if (!file_read(run->file, run->offset + inflater->fetched, size, inflater->fetched_bytes, error))
    return false;
  inflater->fetched += size;
  inflater->input = (Text){inflater->fetched_bytes, size};
  return true;
}

// Fills some of the room, or else takes some input, unless the stream has ended.
static bool take_step(Inflater *inflater, Room *room, bool *has_ended, Error *error) {
  const CompressedRun *run = &inflater->run;
  if (!workers_proceed(run->file->storage->workers, error)) return false;
  if (inflater->input.size == 0 && !fetch(inflater, room->left, error)) return false;
  size_t before = room->left + inflater->input.size;
  InflateStatus status = run->codec->step(inflater->state, &inflater->input, room);
  if (status == INFLATE_NO_MEMORY) return fail_memory(error);
  if (status == INFLATE_TOO_WIDE)
    return fail(error, FAULT_LIMIT,
                "the %s at offset %" PRIu64 " needs a larger window than the limit of 8 MiB",
                run->codec->name, run->offset);
  *has_ended = status == INFLATE_ENDED;
  bool is_stuck = !*has_ended && room->left + inflater->input.size == before;
  return (status != INFLATE_CORRUPT && !is_stuck) || fail_corrupt(run, error);
}

// After the last byte that the run should give.
static bool check_end(Inflater *inflater, Error *error) {
  const CompressedRun *run = &inflater->run;
  char surplus;
  Room room = {&surplus, 1};
  for (bool has_ended = !run->codec->has_end_mark; !has_ended && room.left;)
    if (!take_step(inflater, &room, &has_ended, error)) return false;
  bool has_trailer = inflater->input.size || inflater->fetched < run->stored_size;
  if (room.left == 0 || (run->codec->has_no_trailer && has_trailer))
    return malformed(error, "the %s at offset %" PRIu64 " is too long", run->codec->name,
                     run->offset);
  return true;
}

static bool inflate_next(Inflater *inflater, size_t size, char *out, Error *error) {
  Room room = {out, size};
  while (room.left) {
    bool has_ended;
    if (!take_step(inflater, &room, &has_ended, error)) return false;
    if (has_ended && room.left) return fail_corrupt(&inflater->run, error);
  }
  inflater->position += size;
  inflater->work += size;
  return inflater->position < inflater->run.size || check_end(inflater, error);
}

// Inflates as far as `end`, into the scratch file if there is one.
static bool skip_to(Inflater *inflater, uint64_t end, int scratch, Error *error) {
  while (inflater->position < end) {
    uint64_t at = inflater->position;
    size_t size = min_u64(end - at, STEP_BYTES);
    if (!inflate_next(inflater, size, inflater->skipped_bytes, error)) return false;
    if (scratch >= 0 && !scratch_write(scratch, at, inflater->skipped_bytes, size, error))
      return false;
  }
  return true;
}

static bool fill_scratch(Inflater *inflater, Error *error) {
  int scratch = scratch_create(error);
  if (scratch < 0) return false;
  if (skip_to(inflater, inflater->run.size, scratch, error)) {
    inflater->scratch = scratch;
    return true;
  }
  close(scratch);
  return false;
}

// A BLOB never reaches the disk.
static bool deserves_scratch(const Inflater *inflater) {
  const CompressedRun *run = &inflater->run;
  return run->size >= SMALLEST_SCRATCH && !run->file->memory &&
         inflater->work / PASSES_BEFORE_SCRATCH > run->size;
}

static bool read_locked(Inflater *inflater, uint64_t offset, size_t size, void *out, Error *error) {
  if (inflater->scratch < 0 && (!inflater->is_started || offset < inflater->position)) {
    start(inflater);
    if (deserves_scratch(inflater) && !fill_scratch(inflater, error)) return false;
  }
  if (inflater->scratch >= 0) return scratch_read(inflater->scratch, offset, size, out, error);
  return skip_to(inflater, offset, -1, error) && inflate_next(inflater, size, out, error);
}

bool inflater_read(Inflater *inflater, uint64_t offset, size_t size, void *out, Error *error) {
  if (!workers_lock(inflater->run.file->storage->workers, &inflater->lock, error)) return false;
  bool ok = read_locked(inflater, offset, size, out, error);
  if (!ok) inflater->is_started = false;
  pthread_mutex_unlock(&inflater->lock);
  return ok;
}

static bool inflate_to_end(Inflater *inflater, Buffer *out, Error *error) {
  uint64_t most = inflater->run.size;
  for (bool has_ended = false; !has_ended;) {
    Room room = {inflater->skipped_bytes, STEP_BYTES};
    if (!take_step(inflater, &room, &has_ended, error)) return false;
    buffer_add(out, inflater->skipped_bytes, STEP_BYTES - room.left);
    if (!buffer_ok(out, error)) return false;
    if (out->size > most)
      return fail(error, FAULT_LIMIT,
                  "the %s at offset %" PRIu64 " inflates beyond the limit of %" PRIu64 " bytes",
                  inflater->run.codec->name, inflater->run.offset, most);
  }
  return check_end(inflater, error);
}

bool inflate_unsized(const CompressedRun *run, Buffer *out, Error *error) {
  size_t bytes;
  Inflater *inflater = inflater_new(run, &bytes, error);
  if (!inflater) return false;
  start(inflater);
  bool ok = inflate_to_end(inflater, out, error);
  inflater_free(inflater);
  return ok;
}
