#include "io/file.h"

#include <errno.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/bounds.h"

void file_init(File *file, Snapshot *snapshot, const char *path) {
  FileStatus status = snapshot_status(snapshot, path);
  *file = (File){.storage = snapshot->storage,
                 .path = path,
                 .size = status.size,
                 .store = storage_store_for(snapshot->storage, path),
                 .stored = {.path = path, .status = status}};
}

void file_init_memory(File *file, Storage *storage, const char *path, Text bytes) {
  *file = (File){.storage = storage,
                 .path = path,
                 .size = bytes.size,
                 .memory = (const uint8_t *)(bytes.data ? bytes.data : "")};
}

void file_close(File *file) {
  file->n_end_zeros = 0;
  if (atomic_exchange(&file->may_be_cached, false)) {
    cache_drop_file(&file->storage->blocks, file);
    cache_drop_file(&file->storage->inflated, file);
    cache_drop_file(&file->storage->inflaters, file);
  }
  if (file->store && file->store->close) file->store->close(file->store, &file->stored);
}

const char *file_label(const File *file) { return file->path ? file->path : "BLOB"; }

static bool check_is_regular(const File *file, Error *error) {
  if (file_is_regular(file)) return true;
  int reason = file->stored.status.system_error;
  if (file->stored.status.failure && reason != ENOENT) {
    *error = *file->stored.status.failure;
    return false;
  }
  if (reason && reason != ENOENT) return fail_errno(error, reason, "open it", file->path);
  if (reason)
    error_set(error, FAULT_MISSING_SHARD, "this file is missing");
  else
    error_set(error, FAULT_UNREADABLE, "it is a folder, a pipe or a device, not a regular file");
  return fail_within(error, "%s", file->path);
}

void file_note_cached_read(File *file) {
  set_flag(&file->was_read);
  set_flag(&file->may_be_cached);
}

static atomic_uint_least64_t bytes_read;

uint64_t files_bytes_read(void) { return bytes_read; }

static bool ask_store(File *file, const ReadRange *ranges, size_t count, Error *error) {
  if (!file->store->read(file->store, &file->stored, ranges, count, error)) return false;
  uint64_t size = 0;
  for (size_t i = 0; i < count; i++) size += ranges[i].size;
  atomic_fetch_add_explicit(&bytes_read, size, memory_order_relaxed);
  return true;
}

// How much of the range comes before the zeros that are known to end the file.
static uint64_t size_before_zeros(const File *file, uint64_t offset, uint64_t size) {
  uint64_t zeros_from = file->size - file->n_end_zeros;
  return offset < zeros_from ? min_u64(size, zeros_from - offset) : 0;
}

bool file_fetch(File *file, const ReadRange *ranges, size_t count, Error *error) {
  set_flag(&file->was_read);
  if (file->n_end_zeros == 0) return ask_store(file, ranges, count, error);
  size_t n_whole = 0;
  for (; n_whole < count; n_whole++) {
    ReadRange range = ranges[n_whole];
    if (size_before_zeros(file, range.offset, range.size) < range.size) break;
  }
  if (n_whole && !ask_store(file, ranges, n_whole, error)) return false;
  for (size_t i = n_whole; i < count; i++) {
    ReadRange head = ranges[i];
    head.size = size_before_zeros(file, head.offset, head.size);
    if (head.size && !ask_store(file, &head, 1, error)) return false;
    memset((char *)head.out + head.size, 0, ranges[i].size - head.size);
  }
  return workers_proceed(file->storage->workers, error);
}

static bool read_from_store(File *file, const ReadRange *ranges, size_t count, Error *error) {
  if (!file->tap) return file_fetch(file, ranges, count, error);
  set_flag(&file->was_read);
  for (size_t i = 0; i < count; i++)
    if (!file->tap->read(file->tap, ranges[i], error)) return false;
  return true;
}

typedef struct {
  File *file;
  uint64_t start;
} Block;

static void *fetch_block(void *context, size_t *bytes, CacheFreer **free_value, Error *error) {
  const Block *block = context;
  File *file = block->file;
  *bytes = min_u64(file->store->block_bytes, file->size - block->start);
  *free_value = free;
  ReadRange range = {block->start, *bytes, allocate(*bytes, error)};
  if (range.out && read_from_store(file, &range, 1, error)) return range.out;
  free(range.out);
  return NULL;
}

// Headers and tiny tensors lie side by side, so one request serves many of their reads.
static bool read_through_blocks(File *file, uint64_t offset, size_t size, char *out, Error *error) {
  Cache *blocks = &file->storage->blocks;
  size_t block_bytes = file->store->block_bytes;
  file_note_cached_read(file);
  for (size_t done = 0; done < size;) {
    size_t within = (offset + done) % block_bytes;
    Block block = {file, offset + done - within};
    CacheEntry *entry =
        cache_hold(blocks, &(CacheKey){file, {block.start}}, fetch_block, &block, error);
    if (!entry) return false;
    size_t step = min_u64(size - done, block_bytes - within);
    memcpy(out + done, (char *)entry->value + within, step);
    cache_let_go(blocks, entry);
    done += step;
  }
  return workers_proceed(file->storage->workers, error);
}

// The range is known to lie within the file.
static bool read_held(File *file, uint64_t offset, size_t size, void *out, Error *error) {
  if (size == 0) return true;
  if (file->memory) {
    memcpy(out, file->memory + offset, size);
    return workers_proceed(file->storage->workers, error);
  }
  bool wants_block = size < file->store->block_bytes && !file->store->keeps_blocks;
  if (wants_block) return read_through_blocks(file, offset, size, out, error);
  return read_from_store(file, &(ReadRange){offset, size, out}, 1, error);
}

bool file_holds(File *file, uint64_t offset, uint64_t size, Error *error) {
  if (!check_is_regular(file, error)) return false;
  if (range_fits(offset, size, file->size)) return true;
  char head[64];
  Text start = {head, min_u64(sizeof head, file->size)};
  if (!read_held(file, 0, start.size, head, error)) return false;
  if (refuse_placeholder(start, error)) fail_truncated(error, add_capped(offset, size), file->size);
  return fail_within(error, "%s", file_label(file));
}

bool file_read(File *file, uint64_t offset, size_t size, void *out, Error *error) {
  return file_holds(file, offset, size, error) && read_held(file, offset, size, out, error);
}

bool file_read_ranges(File *file, const ReadRange *ranges, size_t count, Error *error) {
  for (size_t i = 0; i < count; i++) {
    if (!file_holds(file, ranges[i].offset, ranges[i].size, error)) return false;
    if (file->memory && !read_held(file, ranges[i].offset, ranges[i].size, ranges[i].out, error))
      return false;
  }
  return file->memory || read_from_store(file, ranges, count, error);
}

bool file_read_head(Snapshot *snapshot, const char *path, size_t most, Arena *arena, Text *head,
                    Error *error) {
  File file;
  file_init(&file, snapshot, path);
  size_t size = min_u64(file.size, most);
  char *bytes = NEW(arena, char, size + 1, error);
  bool ok = bytes && file_read(&file, 0, size, bytes, error);
  file_close(&file);
  *head = (Text){bytes, size};
  return ok;
}

void file_expect(File *file, uint64_t offset, uint64_t size) {
  if (!file->store || !range_fits(offset, size, file->size)) return;
  if (file->tap) file->tap->expect(file->tap, offset, size);
  size = size_before_zeros(file, offset, size);
  if (size && file->store->expect) file->store->expect(file->store, &file->stored, offset, size);
}

bool file_unchanged(File *file, Error *error) {
  if (!file->was_read || !file->store || !file->store->confirm) return true;
  if (!file->store->confirm(file->store, &file->stored, error)) return false;
  file->was_read = false;
  return true;
}

// Archives and containers give many files one time, so the size and the time alone would let one
// model pass for another of its shape.
bool file_fingerprint(File *file, uint64_t *fingerprint, Error *error) {
  enum { END_BYTES = 2 * KIB };
  const FileStatus *status = &file->stored.status;
  if (!file->fingerprint && status->version[0])
    file->fingerprint = XXH3_64bits_withSeed(status->version, strlen(status->version), file->size);
  if (!file->fingerprint) {
    struct {
      int64_t size, modified_seconds, modified_ns;
      char head[END_BYTES], tail[END_BYTES];
    } marks = {(int64_t)file->size, status->modified_seconds, status->modified_ns, {0}, {0}};
    size_t size = min_u64(file->size, END_BYTES);
    if (!read_held(file, 0, size, marks.head, error)) return false;
    if (!read_held(file, file->size - size, size, marks.tail, error)) return false;
    file->fingerprint = XXH3_64bits(&marks, sizeof marks);
  }
  *fingerprint = file->fingerprint;
  return true;
}

static bool starts_folded(Text text, const char *prefix) {
  return text_equal_folded(text_head(text, min_u64(text.size, strlen(prefix))), text_of(prefix));
}

bool refuse_placeholder(Text head, Error *error) {
  head = text_trim(text_without_bom(head));
  if (text_starts(head, "version https://git-lfs"))
    return fail(error, FAULT_LFS_POINTER,
                "it is a Git LFS pointer, not the file itself; run `git lfs pull`");
  if (starts_folded(head, "<!doctype html") || starts_folded(head, "<html"))
    return fail(error, FAULT_NOT_CHECKPOINT,
                "it is an HTML page, probably saved in place of the download");
  return true;
}
