#include "container/hdf5/chunks.h"

#include "container/hdf5/arrays.h"
#include "container/hdf5/btree.h"

enum { MASK_BYTES = 4, COORDINATE_BYTES = 8, OLD_SIZE_BYTES = 4 };

typedef struct {
  Hdf5 *file;
  const Hdf5Dataset *dataset;
  ChunkVisitor *visit;
  void *context;
  Hdf5Chunk chunk; // that is being described
  uint64_t mask;   // a bit for each filter that it has skipped
} Finding;

static bool is_at_edge(const Hdf5Dataset *dataset, const Hdf5Chunk *chunk) {
  for (int axis = 0; axis < dataset->space.rank; axis++)
    if (dataset->chunk_dims[axis] > dataset->space.dims[axis] - chunk->start[axis]) return true;
  return false;
}

static bool give_chunk(Finding *finding, Error *error) {
  const Hdf5Dataset *dataset = finding->dataset;
  Hdf5Chunk *chunk = &finding->chunk;
  if (chunk->address == NO_ADDRESS) return true;
  if (!hdf5_holds(finding->file, chunk->address, chunk->size, error)) return false;
  bool skips_all = dataset->leaves_edges_unfiltered && is_at_edge(dataset, chunk);
  chunk->filters = filters_without(dataset->filters, skips_all ? UINT64_MAX : finding->mask);
  return finding->visit(finding->context, chunk, error);
}

// One that is out of all range is kept outside the dataset.
static void set_start(Finding *finding, int axis, uint64_t count, uint64_t step) {
  finding->chunk.start[axis] = (int64_t)min_u64(multiply_capped(count, step), INT64_MAX);
}

static uint64_t most_chunks_along(const Hdf5Dataset *dataset, int axis) {
  return max_u64(divide_up(dataset->space.largest[axis], (uint64_t)dataset->chunk_dims[axis]), 1);
}

// Chunks are numbered row-major in the largest shape that the dataset may grow to, but an axis with
// no limit is the slowest.
static void place_by_number(Finding *finding, uint64_t number) {
  const Hdf5Dataset *dataset = finding->dataset;
  int slowest = 0;
  for (int axis = 0; axis < dataset->space.rank; axis++)
    if (dataset->space.largest[axis] == HDF5_UNLIMITED) slowest = axis;
  for (int axis = dataset->space.rank - 1; axis >= 0; axis--) {
    if (axis == slowest) continue;
    uint64_t count = most_chunks_along(dataset, axis);
    set_start(finding, axis, number % count, (uint64_t)dataset->chunk_dims[axis]);
    number /= count;
  }
  set_start(finding, slowest, number, (uint64_t)dataset->chunk_dims[slowest]);
}

// An address; then, if there are filters, a size in what bytes are left, and a mask.
static bool give_entry(Finding *finding, Fields entry, Error *error) {
  finding->chunk.address = hdf5_take_address(finding->file, &entry);
  finding->chunk.size = finding->dataset->chunk_bytes;
  if (finding->dataset->filters.steps) {
    finding->chunk.size = fields_number(&entry, entry.rest.size - MASK_BYTES);
    finding->mask = fields_number(&entry, MASK_BYTES);
  }
  if (entry.is_overrun || entry.rest.size)
    return malformed(error, "the entries of its chunks' index have the wrong size");
  return give_chunk(finding, error);
}

static bool visit_array_entry(void *context, uint64_t number, Fields entry, Error *error) {
  place_by_number(context, number);
  return give_entry(context, entry, error);
}

// An entry, and then the chunk's place in the grid.
static bool visit_record(void *context, Fields record, Error *error) {
  Finding *finding = context;
  const Hdf5Dataset *dataset = finding->dataset;
  uint64_t place_bytes = (uint64_t)dataset->space.rank * COORDINATE_BYTES;
  Fields entry = fields_part(&record, record.rest.size - place_bytes);
  for (int axis = 0; axis < dataset->space.rank; axis++)
    set_start(finding, axis, fields_number(&record, COORDINATE_BYTES),
              (uint64_t)dataset->chunk_dims[axis]);
  return give_entry(finding, entry, error);
}

// The key is a size, a mask, and the chunk's first element.
static bool visit_old_key(void *context, Fields key, uint64_t child, Error *error) {
  Finding *finding = context;
  const Hdf5Space *space = &finding->dataset->space;
  finding->chunk.address = child;
  finding->chunk.size = fields_number(&key, OLD_SIZE_BYTES);
  finding->mask = fields_number(&key, MASK_BYTES);
  for (int axis = 0; axis < space->rank; axis++) {
    uint64_t start = fields_number(&key, COORDINATE_BYTES);
    if (start >= space->largest[axis]) return malformed(error, "it has a chunk outside its shape");
    set_start(finding, axis, start, 1);
  }
  return give_chunk(finding, error);
}

static bool walk_old_tree(Finding *finding, Error *error) {
  uint64_t n_coordinates = (uint64_t)finding->dataset->space.rank + 1;
  uint64_t key_bytes = OLD_SIZE_BYTES + MASK_BYTES + n_coordinates * COORDINATE_BYTES;
  OldTreeWalk walk = {OLD_TREE_OF_CHUNKS, key_bytes, visit_old_key, finding};
  return hdf5_walk_old_tree(finding->file, finding->dataset->address, &walk, error);
}

// All the chunks that there could be lie back to back.
static bool give_implicit(Finding *finding, Error *error) {
  const Hdf5Dataset *dataset = finding->dataset;
  uint64_t count = 1;
  for (int axis = 0; axis < dataset->space.rank; axis++)
    count = multiply_capped(count, most_chunks_along(dataset, axis));
  finding->chunk.size = dataset->chunk_bytes;
  for (uint64_t number = 0; number < count; number++) {
    if (!hdf5_spend(finding->file, 0, error)) return false;
    place_by_number(finding, number);
    finding->chunk.address = dataset->address + number * dataset->chunk_bytes;
    if (!give_chunk(finding, error)) return false;
  }
  return true;
}

static bool give_single(Finding *finding, Error *error) {
  finding->chunk.address = finding->dataset->address;
  finding->chunk.size = finding->dataset->size;
  finding->mask = finding->dataset->single_mask;
  return give_chunk(finding, error);
}

bool hdf5_each_chunk(Hdf5 *file, const Hdf5Dataset *dataset, ChunkVisitor *visit, void *context,
                     Error *error) {
  Finding finding = {.file = file, .dataset = dataset, .visit = visit, .context = context};
  uint64_t address = dataset->address;
  if (address == NO_ADDRESS) return true;
  TreeType tree = dataset->filters.steps ? TREE_OF_FILTERED_CHUNKS : TREE_OF_CHUNKS;
  switch (dataset->index) {
  case INDEX_OLD_TREE: return walk_old_tree(&finding, error);
  case INDEX_SINGLE: return give_single(&finding, error);
  case INDEX_IMPLICIT: return give_implicit(&finding, error);
  case INDEX_FIXED_ARRAY:
    return hdf5_walk_fixed_array(file, address, visit_array_entry, &finding, error);
  case INDEX_EXTENSIBLE_ARRAY:
    return hdf5_walk_extensible_array(file, address, visit_array_entry, &finding, error);
  default: return hdf5_walk_tree(file, address, tree, visit_record, &finding, error);
  }
}
