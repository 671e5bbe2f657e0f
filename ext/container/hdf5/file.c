#include "container/hdf5/file.h"

#include "base/bounds.h"
#include "container/hdf5/lookup3.h"

enum {
  MAGIC_BYTES = sizeof HDF5_MAGIC - 1,
  LARGEST_SUPERBLOCK = 80, // as far as we read it
  LEAST_COST = 16,         // of a fetch, so that empty ones spend the budget too
  FLAG_BEING_WRITTEN = 1,
};

bool hdf5_holds(const Hdf5 *file, uint64_t address, uint64_t size, Error *error) {
  return range_fits(address, size, file->end) ||
         malformed(error,
                   "it points to %" PRIu64 " bytes at address %" PRIu64
                   ", but its HDF5 data ends at %" PRIu64,
                   size, address, file->end);
}

bool hdf5_spend(Hdf5 *file, uint64_t size, Error *error) {
  uint64_t cost = max_u64(size, LEAST_COST);
  if (cost > file->budget)
    return fail(error, FAULT_LIMIT,
                "its HDF5 structures loop or overlap: listing them passes the limit of %d times "
                "the file's size",
                MAX_HDF5_REREADING);
  file->budget -= cost;
  return workers_proceed(file->extent->file->storage->workers, error);
}

bool hdf5_fetch(Hdf5 *file, uint64_t address, uint64_t size, Fields *fields, Error *error) {
  if (!hdf5_holds(file, address, size, error) || !hdf5_spend(file, size, error)) return false;
  if (size > MAX_HEADER_BYTES)
    return fail(error, FAULT_LIMIT, "one of its HDF5 structures is over the limit of 256 MiB");
  char *bytes = NEW(&file->scratch, char, size, error);
  if (!bytes) return false;
  *fields = (Fields){.rest = {bytes, size}, .address = address};
  return extent_peek(file->extent, file->base + address, size, bytes, error);
}

void hdf5_expect(const Hdf5 *file, uint64_t address) {
  const Extent *extent = file->extent;
  if (!extent->compression)
    file_expect(extent->file, add_capped(extent->offset + file->base, address), 1);
}

bool hdf5_fetch_signed(Hdf5 *file, const char *signature, uint64_t address, uint64_t size,
                       Fields *fields, Error *error) {
  if (!hdf5_fetch(file, address, size, fields, error)) return false;
  return text_is(fields_text(fields, strlen(signature)), signature) ||
         malformed(error, "the HDF5 structure at address %" PRIu64 " lacks its signature, %s",
                   address, signature);
}

bool hdf5_verify(Text bytes, uint64_t expected, uint64_t address, Error *error) {
  return checksums_agree(lookup3(bytes), expected) ||
         fail(error, FAULT_CHECKSUM, "checksum mismatch in the HDF5 structure at address %" PRIu64,
              address);
}

bool hdf5_fetch_summed(Hdf5 *file, const char *signature, uint64_t address, uint64_t size,
                       Fields *fields, Error *error) {
  size_t signature_size = strlen(signature);
  size = max_u64(size, signature_size);
  uint64_t with_sum = add_capped(size, HDF5_CHECKSUM_BYTES);
  if (!hdf5_fetch_signed(file, signature, address, with_sum, fields, error)) return false;
  fields->rest.size -= HDF5_CHECKSUM_BYTES;
  Text summed = {fields->rest.data - signature_size, size};
  return hdf5_verify(summed, load_le(summed.data + size, HDF5_CHECKSUM_BYTES), address, error);
}

// The superblock is at 0, or after a block of the user's whose size is a power of two.
static bool find_superblock(Hdf5 *file, char *bytes, Fields *fields, Error *error) {
  uint64_t size = file->extent->size;
  for (uint64_t at = 0; at < size; at = max_u64(multiply_capped(at, 2), SMALLEST_USER_BLOCK)) {
    Text head = {bytes, min_u64(LARGEST_SUPERBLOCK, size - at)};
    if (!extent_peek(file->extent, at, head.size, bytes, error)) return false;
    if (!text_starts(head, HDF5_MAGIC)) continue;
    file->base = at;
    *fields = (Fields){.rest = head};
    return true;
  }
  return fail(error, FAULT_NOT_CHECKPOINT, "it lacks the signature of an HDF5 file");
}

static bool superblock_is_whole(const Hdf5 *file, const Fields *fields, Error *error) {
  return !fields->is_overrun ||
         fail_truncated(error, file->base + LARGEST_SUPERBLOCK, file->extent->size);
}

static bool is_field_width(unsigned size) { return size == 2 || size == 4 || size == 8; }

static bool take_widths(Hdf5 *file, Fields *fields, Error *error) {
  file->address_bytes = (unsigned)fields_number(fields, 1);
  file->length_bytes = (unsigned)fields_number(fields, 1);
  if (!superblock_is_whole(file, fields, error)) return false;
  if (is_field_width(file->address_bytes) && is_field_width(file->length_bytes)) return true;
  return malformed(error, "its HDF5 addresses and lengths are not of 2, 4 or 8 bytes");
}

// Of all the addresses, only the end's counts the user's block.
static void take_end(Hdf5 *file, Fields *fields) {
  uint64_t recorded_base = hdf5_take_address(file, fields);
  hdf5_take_address(file, fields); // of the free space, or the superblock's extension
  file->end = hdf5_take_address(file, fields) - recorded_base;
}

// Before version 3, files that were closed may have the flag too. But then nothing follows their
// end.
static bool check_is_closed(const Hdf5 *file, uint64_t version, uint64_t flags, Error *error) {
  bool has_grown = add_capped(file->base, file->end) < file->extent->size;
  if (!(flags & FLAG_BEING_WRITTEN) || (version < 3 && !has_grown)) return true;
  return fail(error, FAULT_TRUNCATED, "its save has not finished: its writer never closed it");
}

static bool read_old_superblock(Hdf5 *file, uint64_t version, Fields *fields, Error *error) {
  fields_skip(fields, 4); // the versions of other structures
  if (!take_widths(file, fields, error)) return false;
  fields_skip(fields, 5); // the sizes of groups' nodes
  uint64_t flags = fields_number(fields, 4);
  if (version == 1) fields_skip(fields, 4); // the size of chunks' nodes
  take_end(file, fields);
  uint64_t driver = hdf5_take_address(file, fields);
  hdf5_take_length(file, fields); // the root's name
  file->root = hdf5_take_address(file, fields);
  if (!superblock_is_whole(file, fields, error)) return false;
  if (driver == NO_ADDRESS) return check_is_closed(file, version, flags, error);
  return fail(error, FAULT_UNSUPPORTED, "it is HDF5 that is split over files, which is not read");
}

static bool read_new_superblock(Hdf5 *file, uint64_t version, const char *start, Fields *fields,
                                Error *error) {
  if (!take_widths(file, fields, error)) return false;
  uint64_t flags = fields_number(fields, 1);
  take_end(file, fields);
  file->root = hdf5_take_address(file, fields);
  Text summed = {start, fields->address};
  uint64_t expected = fields_number(fields, HDF5_CHECKSUM_BYTES);
  if (!superblock_is_whole(file, fields, error)) return false;
  if (!hdf5_verify(summed, expected, 0, error)) return false;
  return check_is_closed(file, version, flags, error);
}

bool hdf5_open(Hdf5 *file, Extent *extent, Error *error) {
  *file = (Hdf5){.extent = extent,
                 .budget = multiply_capped(extent->size, MAX_HDF5_REREADING),
                 .scratch.limit = MAX_PARSED_BYTES,
                 .lasting.limit = MAX_PARSED_BYTES};
  char bytes[LARGEST_SUPERBLOCK];
  Fields fields;
  if (!find_superblock(file, bytes, &fields, error)) return false;
  fields_skip(&fields, MAGIC_BYTES);
  uint64_t version = fields_number(&fields, 1);
  if (version > 3) return hdf5_fail_version("superblock", version, error);
  bool ok = version < 2 ? read_old_superblock(file, version, &fields, error)
                        : read_new_superblock(file, version, bytes, &fields, error);
  if (!ok) return false;
  return range_fits(file->base, file->end, extent->size) ||
         fail_truncated(error, add_capped(file->base, file->end), extent->size);
}

void hdf5_close(Hdf5 *file) {
  arena_free(&file->scratch);
  arena_free(&file->lasting);
}
