#include "container/hdf5/fractal_heap.h"

#include "container/hdf5/btree.h"

enum { FLAG_BLOCKS_ARE_SUMMED = 2 };
enum { ID_MANAGED, ID_HUGE, ID_TINY };

struct HeapBlock {
  uint64_t offset; // in the heap
  Fields bytes;
};

struct HugeObject {
  uint64_t address, size;
};

// The heap's space is a table of blocks. Those of the first two rows have the starting size, and
// each later row's are twice as large. A block over the largest direct size is a table itself.
typedef struct {
  FractalHeap *heap;
  uint64_t width, starting_size, largest_direct_size;
  bool are_blocks_summed;
} Table;

// The signature, a version, the heap's address and the block's offset.
static uint64_t block_prefix_bytes(const FractalHeap *heap) {
  return SIGNATURE_BYTES + 1 + heap->file->address_bytes + heap->offset_bytes;
}

// The checksum follows the prefix, and is of the whole block with zeros in its own place.
static bool verify_block(const FractalHeap *heap, Fields block, Error *error) {
  Fields rest = block;
  fields_skip(&rest, block_prefix_bytes(heap));
  char *place = (char *)rest.rest.data;
  uint64_t expected = fields_number(&rest, HDF5_CHECKSUM_BYTES);
  if (!fields_ok(&rest, "heap block", error)) return false;
  memset(place, 0, HDF5_CHECKSUM_BYTES);
  return hdf5_verify(block.rest, expected, block.address, error);
}

static bool read_direct_block(const Table *table, uint64_t address, uint64_t offset, uint64_t size,
                              Error *error) {
  FractalHeap *heap = table->heap;
  struct HeapBlock block = {.offset = offset};
  if (!hdf5_fetch(heap->file, address, size, &block.bytes, error)) return false;
  if (!text_starts(block.bytes.rest, "FHDB"))
    return malformed(error, "there is no heap block at address %" PRIu64, address);
  if (table->are_blocks_summed && !verify_block(heap, block.bytes, error)) return false;
  return APPEND(&heap->file->scratch, heap->blocks, block, error);
}

static bool read_indirect_block(const Table *table, uint64_t address, uint64_t offset,
                                uint64_t n_rows, Error *error) {
  Hdf5 *file = table->heap->file;
  unsigned first_row_bits = floor_log2(table->starting_size) + floor_log2(table->width);
  if (n_rows == 0 || n_rows > 64 || n_rows + first_row_bits > 65)
    return malformed(error, "the heap block at address %" PRIu64 " has an impossible size",
                     address);
  uint64_t prefix_bytes = block_prefix_bytes(table->heap);
  uint64_t size = prefix_bytes + n_rows * table->width * file->address_bytes;
  Fields block;
  if (!hdf5_fetch_summed(file, "FHIB", address, size, &block, error)) return false;
  fields_skip(&block, prefix_bytes - SIGNATURE_BYTES);
  for (uint64_t i = 0; i < n_rows * table->width; i++) {
    uint64_t row = i / table->width;
    uint64_t child_size = table->starting_size << (row ? row - 1 : 0);
    uint64_t child = hdf5_take_address(file, &block);
    uint64_t child_offset = offset;
    offset += child_size;
    if (child == NO_ADDRESS) continue;
    uint64_t child_rows = row - min_u64(floor_log2(table->width), row);
    bool ok = child_size <= table->largest_direct_size
                  ? read_direct_block(table, child, child_offset, child_size, error)
                  : read_indirect_block(table, child, child_offset, child_rows, error);
    if (!ok) return false;
  }
  return true;
}

static bool add_huge_object(void *context, Fields record, Error *error) {
  FractalHeap *heap = context;
  Arena *arena = &heap->file->scratch;
  struct HugeObject object;
  object.address = hdf5_take_address(heap->file, &record);
  object.size = hdf5_take_length(heap->file, &record);
  uint64_t number = hdf5_take_length(heap->file, &record);
  const uint64_t *key = arena_copy(arena, &number, sizeof number, error);
  if (!key || !fields_ok(&record, "record", error)) return false;
  size_t place = heap->huge_objects.count;
  return APPEND(arena, heap->huge_objects, object, error) &&
         name_index_add(&heap->huge_places, arena, address_key(key), place, error);
}

bool hdf5_read_heap(Hdf5 *file, uint64_t address, FractalHeap *heap, Error *error) {
  *heap = (FractalHeap){.file = file};
  Table table = {.heap = heap};
  uint64_t size = SIGNATURE_BYTES + 18 + 12 * file->length_bytes + 3 * file->address_bytes;
  Fields header;
  if (!hdf5_fetch_summed(file, "FRHP", address, size, &header, error)) return false;
  fields_skip(&header, 5); // the version, and the sizes of an ID and of filters
  table.are_blocks_summed = fields_number(&header, 1) & FLAG_BLOCKS_ARE_SUMMED;
  uint64_t largest_object = fields_number(&header, 4);
  hdf5_take_length(file, &header); // the next huge object's number
  uint64_t huge_tree = hdf5_take_address(file, &header);
  fields_skip(&header, 9 * file->length_bytes + file->address_bytes); // free space, and counts
  table.width = fields_number(&header, 2);
  table.starting_size = hdf5_take_length(file, &header);
  table.largest_direct_size = hdf5_take_length(file, &header);
  heap->offset_bytes = (unsigned)divide_up(fields_number(&header, 2), 8);
  heap->size_bytes = (unsigned)min_u64(divide_up(floor_log2(table.largest_direct_size), 8),
                                       bytes_to_hold(largest_object));
  fields_skip(&header, 2); // the rows that the root starts with
  uint64_t root = hdf5_take_address(file, &header);
  uint64_t n_rows = fields_number(&header, 2);

  if (huge_tree != NO_ADDRESS &&
      !hdf5_walk_tree(file, huge_tree, TREE_OF_HUGE_OBJECTS, add_huge_object, heap, error))
    return false;
  if (root == NO_ADDRESS) return true;
  if (n_rows == 0) return read_direct_block(&table, root, 0, table.starting_size, error);
  return read_indirect_block(&table, root, 0, n_rows, error);
}

static bool no_such_object(Error *error) {
  return malformed(error, "a link or an attribute is missing from its heap");
}

static bool find_managed(const FractalHeap *heap, Fields id, Fields *object, Error *error) {
  uint64_t offset = fields_number(&id, heap->offset_bytes);
  uint64_t size = fields_number(&id, heap->size_bytes);
  if (id.is_overrun || heap->blocks.count == 0) return no_such_object(error);
  size_t low = 0, high = heap->blocks.count;
  while (high - low > 1) {
    size_t middle = (low + high) / 2;
    if (heap->blocks.items[middle].offset <= offset)
      low = middle;
    else
      high = middle;
  }
  struct HeapBlock block = heap->blocks.items[low];
  fields_skip(&block.bytes, offset - block.offset);
  *object = fields_part(&block.bytes, size);
  return object->is_overrun ? no_such_object(error) : hdf5_spend(heap->file, size, error);
}

static bool fetch_huge(const FractalHeap *heap, Fields id, Fields *object, Error *error) {
  uint64_t number = fields_number(&id, id.rest.size);
  const NameEntry *entry = name_index_find(&heap->huge_places, address_key(&number));
  if (!entry) return no_such_object(error);
  struct HugeObject huge = heap->huge_objects.items[entry->value];
  return hdf5_fetch(heap->file, huge.address, huge.size, object, error);
}

bool hdf5_heap_object(const FractalHeap *heap, Fields id, Fields *object, Error *error) {
  uint64_t first = fields_number(&id, 1);
  switch (first >> 4) {
  case ID_MANAGED: return find_managed(heap, id, object, error);
  case ID_HUGE: return fetch_huge(heap, id, object, error);
  case ID_TINY: *object = fields_part(&id, (first & 0xf) + 1); return true;
  default: return no_such_object(error);
  }
}
