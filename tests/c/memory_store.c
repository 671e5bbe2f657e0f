// Reads a source through a store that lives in memory, and counts what is asked of the store.
//
//   memory_store list|hash SOURCE FILE...
//
// Each FILE is served as "mem:/FILE". It prints a line for each tensor, and then the counts as
// JSON.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "read/hash.h"
#include "source/catalog.h"
#include "source/locate.h"

#define SCHEME "mem:"

enum { BLOCK_BYTES = 64 * KIB, MOST_FILES = 1024, MOST_EXPECTED = 1024 };

typedef struct {
  char path[512];
  Buffer bytes;
} MemoryFile;

typedef struct {
  const MemoryFile *file;
  uint64_t start, end;
} Expected;

typedef struct {
  Store store;
  MemoryFile files[MOST_FILES];
  size_t n_files;
  Expected expected[MOST_EXPECTED];
  size_t n_expected;
  size_t statuses, listings;
  atomic_size_t reads, bytes, surprises; // the last: reads that touch no expected range
} MemoryStore;

static const MemoryFile *find_file(const MemoryStore *memory, const char *path) {
  for (size_t i = 0; i < memory->n_files; i++)
    if (!strcmp(memory->files[i].path, path)) return &memory->files[i];
  return NULL;
}

static FileStatus get_status(Store *store, Visit *visit, const char *path) {
  (void)visit;
  MemoryStore *memory = (MemoryStore *)store;
  memory->statuses++;
  for (size_t i = 0; i < memory->n_files; i++) {
    const MemoryFile *file = &memory->files[i];
    if (!strcmp(file->path, path))
      return (FileStatus){.kind = PATH_FILE, .size = file->bytes.size, .identity = {1, i}};
    // A folder is told from others by its first file, and its depth above that.
    if (path_is_within(text_of(file->path), text_of(path)))
      return (FileStatus){.kind = PATH_FOLDER, .identity = {1 + strlen(path), i}};
  }
  return (FileStatus){.kind = PATH_ABSENT, .system_error = ENOENT};
}

// The files of a subfolder must have been given one after another.
static bool list(Store *store, Visit *visit, const char *folder, Arena *arena, Strings *names,
                 Error *error) {
  (void)visit;
  MemoryStore *memory = (MemoryStore *)store;
  memory->listings++;
  for (size_t i = 0; i < memory->n_files; i++) {
    Text name = text_of(memory->files[i].path);
    if (!text_take(&name, folder) || !text_take(&name, "/")) continue;
    name.size = strcspn(name.data, "/");
    if (names->count && text_is(name, names->items[names->count - 1])) continue;
    if (!arena_text(arena, name, &name, error) || !APPEND(arena, *names, name.data, error))
      return false;
  }
  return true;
}

static bool was_expected(const MemoryStore *memory, const MemoryFile *file, ReadRange range) {
  for (size_t i = 0; i < memory->n_expected; i++) {
    const Expected *each = &memory->expected[i];
    bool overlaps = range.offset < each->end && each->start < range.offset + range.size;
    if (each->file == file && overlaps) return true;
  }
  return false;
}

static bool read_ranges(Store *store, StoredFile *stored, const ReadRange *ranges, size_t count,
                        Error *error) {
  (void)error;
  MemoryStore *memory = (MemoryStore *)store;
  const MemoryFile *file = find_file(memory, stored->path);
  memory->reads++;
  for (size_t i = 0; i < count; i++) {
    if (!range_fits(ranges[i].offset, ranges[i].size, file->bytes.size)) abort();
    memcpy(ranges[i].out, file->bytes.data + ranges[i].offset, ranges[i].size);
    memory->bytes += ranges[i].size;
    memory->surprises += !was_expected(memory, file, ranges[i]);
  }
  return true;
}

static void expect(Store *store, StoredFile *stored, uint64_t offset, uint64_t size) {
  MemoryStore *memory = (MemoryStore *)store;
  if (memory->n_expected == MOST_EXPECTED) abort();
  memory->expected[memory->n_expected++] =
      (Expected){find_file(memory, stored->path), offset, offset + size};
}

static void load_file(MemoryStore *memory, const char *path) {
  FILE *input = fopen(path, "rb");
  if (!input || memory->n_files == MOST_FILES) abort();
  MemoryFile *file = &memory->files[memory->n_files++];
  snprintf(file->path, sizeof file->path, SCHEME "/%s", path);
  char part[4096];
  for (size_t size = 1; size;) {
    size = fread(part, 1, sizeof part, input);
    buffer_add(&file->bytes, part, size);
  }
  fclose(input);
}

// All of them go through the engine at once, as a table's rows do.
static bool print_hashes(Checkpoint *checkpoint, Error *error) {
  size_t count = checkpoint->tensors.count;
  Job *jobs = calloc(count + 1, sizeof *jobs);
  char *results = aligned_alloc(64, (count + 1) * hash_reducer.size);
  if (!jobs || !results) abort();
  for (size_t i = 0; i < count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    jobs[i] = (Job){&hash_reducer, .result = results + i * hash_reducer.size};
    if (hash_reducer_takes(tensor)) jobs[i].tensors[0] = tensor;
  }
  bool ok = jobs_run(jobs, count, error);
  for (size_t i = 0; ok && i < count; i++)
    if (jobs[i].is_done) puts(hash_result_hex(jobs[i].result));
  free(jobs);
  free(results);
  return ok;
}

static bool read_source(MemoryStore *memory, Catalog *catalog, const char *source, bool hashes,
                        Error *error) {
  Finder finder = {catalog->snapshot, &catalog->snapshot->arena};
  Locations locations;
  bool ok = source_locate(&finder, text_of(source), FOLDER_MEANS_ONE, &locations, error);
  for (size_t i = 0; ok && i < locations.count; i++) {
    size_t surprises = memory->surprises;
    Checkpoint *checkpoint = catalog_open(catalog, &locations.items[i], error);
    if (!checkpoint) return false;
    // No one can know ahead where a header leads.
    memory->surprises = i ? surprises : 0;
    for (size_t j = 0; !hashes && j < checkpoint->tensors.count; j++)
      puts(checkpoint->tensors.items[j]->name.data);
    ok = checkpoint_is_whole(checkpoint, error) && (!hashes || print_hashes(checkpoint, error));
    checkpoint_release(checkpoint);
  }
  return ok;
}

int main(int argc, char **argv) {
  static MemoryStore memory = {.store = {.scheme = SCHEME,
                                         .block_bytes = BLOCK_BYTES,
                                         .status = get_status,
                                         .list = list,
                                         .read = read_ranges,
                                         .expect = expect}};
  if (argc < 3) return 2;
  for (int i = 3; i < argc; i++) load_file(&memory, argv[i]);

  Workers workers = {.threads = 2};
  Storage storage;
  storage_init(&storage, &workers);
  storage_add_store(&storage, &memory.store);
  Snapshot snapshot = snapshot_new(&storage);
  Catalog catalog;
  catalog_init(&catalog, &snapshot);
  Error error;
  if (!read_source(&memory, &catalog, argv[2], !strcmp(argv[1], "hash"), &error)) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  printf(
      "{\"statuses\": %zu, \"listings\": %zu, \"reads\": %zu, \"bytes\": %zu, \"expected\": %zu, "
      "\"surprises\": %zu}\n",
      memory.statuses, memory.listings, (size_t)memory.reads, (size_t)memory.bytes,
      memory.n_expected, (size_t)memory.surprises);
  catalog_clear(&catalog);
  snapshot_free(&snapshot);
  storage_destroy(&storage);
  return 0;
}
