#include "container/hdf5/arrays.h"

// Every structure starts with its signature, a version and the kind of its entries.
enum { VERSION_AND_KIND_BYTES = 2, START_BYTES = SIGNATURE_BYTES + VERSION_AND_KIND_BYTES };

typedef struct {
  Hdf5 *file;
  ArrayVisitor *visit;
  void *context;
  uint64_t entry_bytes, page_entries;
  uint64_t next;         // the number of the entry that comes next
  unsigned number_bytes; // of an entry's number, in an extensible array's blocks
} Array;

static bool impossible_array(Error *error) {
  return malformed(error, "the array that indexes its chunks has impossible sizes");
}

static bool set_sizes(Array *array, uint64_t entry_bytes, uint64_t page_bits, Error *error) {
  if (entry_bytes == 0 || page_bits >= 64) return impossible_array(error);
  array->entry_bytes = entry_bytes;
  array->page_entries = (uint64_t)1 << page_bits;
  return true;
}

static void pass_over(Array *array, uint64_t count) {
  array->next = add_capped(array->next, count);
}

static bool visit_entries(Array *array, Fields *fields, uint64_t count, Error *error) {
  for (uint64_t i = 0; i < count; i++) {
    Fields entry = fields_part(fields, array->entry_bytes);
    if (!array->visit(array->context, array->next, entry, error)) return false;
    pass_over(array, 1);
  }
  return true;
}

// Leaves the `size` bytes that follow the block's start, its header's address and `skipped` more.
static bool fetch_block(const Array *array, const char *signature, uint64_t address,
                        uint64_t skipped, uint64_t size, Fields *block, Error *error) {
  uint64_t prefix_bytes = START_BYTES + array->file->address_bytes + skipped;
  if (!hdf5_fetch_summed(array->file, signature, address, add_capped(prefix_bytes, size), block,
                         error))
    return false;
  fields_skip(block, prefix_bytes - SIGNATURE_BYTES);
  return true;
}

static uint64_t address_after(const Fields *block) {
  return block->address + block->rest.size + HDF5_CHECKSUM_BYTES;
}

// A block of more entries than a page has them in pages after it, each with its own checksum. A bit
// for each page, from the highest of a byte down, says whether it was written.
static bool visit_pages(Array *array, uint64_t address, uint64_t count, Text bits,
                        uint64_t first_bit, Error *error) {
  for (uint64_t bit = first_bit; count > 0; bit++) {
    if (bit / 8 >= bits.size) return impossible_array(error);
    uint64_t n_entries = min_u64(count, array->page_entries);
    uint64_t size = multiply_capped(n_entries, array->entry_bytes);
    if (bits.data[bit / 8] & 0x80 >> bit % 8) {
      Fields page;
      if (!hdf5_fetch_summed(array->file, "", address, size, &page, error)) return false;
      if (!visit_entries(array, &page, n_entries, error)) return false;
    } else {
      pass_over(array, n_entries);
    }
    address = add_capped(address, add_capped(size, HDF5_CHECKSUM_BYTES));
    count -= n_entries;
  }
  return true;
}

static uint64_t page_bit_bytes(const Array *array, uint64_t count) {
  return count > array->page_entries ? divide_up(divide_up(count, array->page_entries), 8) : 0;
}

bool hdf5_walk_fixed_array(Hdf5 *file, uint64_t address, ArrayVisitor *visit, void *context,
                           Error *error) {
  Array array = {.file = file, .visit = visit, .context = context};
  uint64_t header_bytes = START_BYTES + 2 + file->length_bytes + file->address_bytes;
  Fields header, block;
  if (!hdf5_fetch_summed(file, "FAHD", address, header_bytes, &header, error)) return false;
  fields_skip(&header, VERSION_AND_KIND_BYTES);
  uint64_t entry_bytes = fields_number(&header, 1);
  if (!set_sizes(&array, entry_bytes, fields_number(&header, 1), error)) return false;
  uint64_t count = hdf5_take_length(file, &header);
  uint64_t block_address = hdf5_take_address(file, &header);
  if (block_address == NO_ADDRESS) return true;

  uint64_t bit_bytes = page_bit_bytes(&array, count);
  uint64_t size = bit_bytes ? bit_bytes : multiply_capped(count, entry_bytes);
  if (!fetch_block(&array, "FADB", block_address, 0, size, &block, error)) return false;
  if (!bit_bytes) return visit_entries(&array, &block, count, error);
  return visit_pages(&array, address_after(&block), count, block.rest, 0, error);
}

// An extensible array's data blocks come in tiers. From one tier to the next, the size of the
// blocks and their number double by turns.
typedef struct {
  uint64_t n_blocks, block_entries;
} Tier;

static Tier tier_at(unsigned place, uint64_t smallest_block) {
  return (Tier){(uint64_t)1 << place / 2, smallest_block << (place + 1) / 2};
}

static bool visit_data_block(Array *array, uint64_t address, uint64_t count, Text page_bits,
                             uint64_t first_bit, Error *error) {
  if (address == NO_ADDRESS) {
    pass_over(array, count);
    return true;
  }
  bool is_paged = count > array->page_entries;
  uint64_t size = is_paged ? 0 : count * array->entry_bytes;
  Fields block;
  if (!fetch_block(array, "EADB", address, array->number_bytes, size, &block, error)) return false;
  if (!is_paged) return visit_entries(array, &block, count, error);
  return visit_pages(array, address_after(&block), count, page_bits, first_bit, error);
}

static bool visit_tier(Array *array, Tier tier, Fields *addresses, Text page_bits, Error *error) {
  uint64_t n_pages = tier.block_entries / array->page_entries;
  for (uint64_t i = 0; i < tier.n_blocks; i++) {
    uint64_t address = hdf5_take_address(array->file, addresses);
    if (!visit_data_block(array, address, tier.block_entries, page_bits, i * n_pages, error))
      return false;
  }
  return true;
}

// A later tier has a block of its own, with its pages' bits and its data blocks' addresses.
static bool visit_later_tier(Array *array, Tier tier, uint64_t address, Error *error) {
  if (address == NO_ADDRESS) {
    pass_over(array, multiply_capped(tier.n_blocks, tier.block_entries));
    return true;
  }
  uint64_t bit_bytes = multiply_capped(tier.n_blocks, page_bit_bytes(array, tier.block_entries));
  uint64_t size = add_capped(bit_bytes, tier.n_blocks * array->file->address_bytes);
  Fields block;
  if (!fetch_block(array, "EASB", address, array->number_bytes, size, &block, error)) return false;
  Text page_bits = fields_text(&block, bit_bytes);
  return visit_tier(array, tier, &block, page_bits, error);
}

bool hdf5_walk_extensible_array(Hdf5 *file, uint64_t address, ArrayVisitor *visit, void *context,
                                Error *error) {
  Array array = {.file = file, .visit = visit, .context = context};
  uint64_t statistics_bytes = 6 * (uint64_t)file->length_bytes;
  uint64_t header_bytes = START_BYTES + 6 + statistics_bytes + file->address_bytes;
  Fields header, index;
  if (!hdf5_fetch_summed(file, "EAHD", address, header_bytes, &header, error)) return false;
  fields_skip(&header, VERSION_AND_KIND_BYTES);
  uint64_t entry_bytes = fields_number(&header, 1);
  unsigned number_bits = (unsigned)fields_number(&header, 1);
  uint64_t n_own_entries = fields_number(&header, 1);
  uint64_t smallest_block = fields_number(&header, 1);
  unsigned n_early_tiers = 2 * floor_log2(fields_number(&header, 1));
  if (!set_sizes(&array, entry_bytes, fields_number(&header, 1), error)) return false;
  fields_skip(&header, statistics_bytes);
  uint64_t index_address = hdf5_take_address(file, &header);
  if (number_bits > 64 || number_bits < floor_log2(smallest_block) + n_early_tiers)
    return impossible_array(error);
  if (index_address == NO_ADDRESS) return true;
  array.number_bytes = (unsigned)divide_up(number_bits, 8);

  // The index has a few entries, the addresses of the early tiers' blocks, and those of the rest.
  unsigned n_tiers = 1 + number_bits - floor_log2(smallest_block);
  uint64_t n_addresses = n_tiers - n_early_tiers;
  for (unsigned i = 0; i < n_early_tiers; i++) n_addresses += tier_at(i, smallest_block).n_blocks;
  uint64_t size = n_own_entries * entry_bytes + n_addresses * file->address_bytes;
  if (!fetch_block(&array, "EAIB", index_address, 0, size, &index, error)) return false;
  if (!visit_entries(&array, &index, n_own_entries, error)) return false;
  for (unsigned i = 0; i < n_tiers; i++) {
    Tier tier = tier_at(i, smallest_block);
    bool ok = i < n_early_tiers
                  ? visit_tier(&array, tier, &index, TEXT(""), error)
                  : visit_later_tier(&array, tier, hdf5_take_address(file, &index), error);
    if (!ok) return false;
  }
  return true;
}
