#include "remote/segment.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/pages.h"
#include "remote/download.h"

bool segment_is_running(const Segment *segment) {
  return segment->download && !segment->download->has_failed;
}

size_t segment_place(const RemoteFile *file, uint64_t offset) {
  size_t first = 0;
  for (size_t end = file->segments.count; first < end;) {
    size_t middle = (first + end) / 2;
    if (segment_end(file->segments.items[middle]) <= offset)
      first = middle + 1;
    else
      end = middle;
  }
  return first;
}

Segment *segment_at(const RemoteFile *file, uint64_t offset) {
  size_t place = segment_place(file, offset);
  Segment *segment = place < file->segments.count ? file->segments.items[place] : NULL;
  return segment && segment->offset <= offset ? segment : NULL;
}

Segment *segment_add(Segment planned, Error *error) {
  RemoteFile *file = planned.file;
  size_t place = segment_place(file, planned.offset);
  Segment *segment = allocate(sizeof *segment, error);
  if (!segment || !APPEND(&file->arena, file->segments, segment, error)) {
    free(segment);
    return NULL;
  }
  *segment = planned;
  Segment **at = file->segments.items + place;
  memmove(at + 1, at, (file->segments.count - 1 - place) * sizeof(Segment *));
  *at = segment;
  file->n_untouched++;
  TAILQ_INSERT_TAIL(&segment->all->plan, segment, in_plan);
  segment->all->count++;
  return segment;
}

// Large ones are mapped, since malloc would keep what each thread frees for that thread alone.
static char *take_memory(Segments *all, size_t size, Error *error) {
  if (size <= REMOTE_BLOCK_BYTES) return allocate(size, error);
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

void segments_free_spare(Segments *all) {
  if (all->spare) munmap(all->spare, all->spare_size);
  all->spare = NULL;
}

static void give_back_memory(Segments *all, char *bytes, size_t size) {
  if (size <= REMOTE_BLOCK_BYTES) {
    free(bytes);
    return;
  }
  segments_free_spare(all);
  all->spare = bytes;
  all->spare_size = size;
}

static void end_download(Segment *segment) {
  exchange_clear(&segment->download->exchange);
  free(segment->download);
  segment->download = NULL;
}

static void finish_download(Download *download) {
  Segment *segment = download->owner;
  segment->file->n_running--;
  if (!download->has_failed) end_download(segment);
}

bool segment_start(Segment *segment, Error *error) {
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

void segment_unload(Segment *segment) {
  segment->file->n_running -= segment_is_running(segment);
  if (segment->download) end_download(segment);
  if (!segment->bytes) return;
  TAILQ_REMOVE(&segment->all->loaded, segment, in_loaded);
  segment->all->loaded_bytes -= segment->size;
  give_back_memory(segment->all, segment->bytes, segment->size);
  segment->bytes = NULL;
}

void segment_await_reader_again(Segment *segment) {
  segment->file->n_untouched += segment->is_touched;
  segment->is_touched = false;
}

void segment_remove(Segment *segment) {
  assert(segment->readers == 0);
  Segments *all = segment->all;
  RemoteFile *file = segment->file;
  size_t place = segment_place(file, segment->offset);
  Segment **at = file->segments.items + place;
  memmove(at, at + 1, (--file->segments.count - place) * sizeof(Segment *));
  file->n_untouched -= !segment->is_touched;
  segment_unload(segment);
  TAILQ_REMOVE(&all->plan, segment, in_plan);
  if (all->forecast.last == segment) all->forecast.last = NULL;
  all->count--;
  free(segment);
}
