// An HDF5 file: its superblock, and the fetching of its structures. The layouts in this folder are
// those of the HDF5 File Format Specification. Only the connection's thread may use any of it.
#pragma once

#include "base/name_index.h"
#include "container/hdf5/fields.h"
#include "io/extent.h"

#define HDF5_MAGIC "\x89HDF\r\n\x1a\n"
// The address of what has not been written.
#define NO_ADDRESS UINT64_MAX

enum { SIGNATURE_BYTES = 4, HDF5_CHECKSUM_BYTES = 4, SMALLEST_USER_BLOCK = 512 };

typedef struct {
  Extent *extent; // borrowed
  uint64_t base;  // the superblock's offset in the extent, from which addresses count
  uint64_t end;   // the address after the last
  uint64_t root;  // the address of the root group
  unsigned address_bytes, length_bytes;
  uint64_t budget; // bytes that may still be fetched, which bounds every loop

  Arena scratch; // all that is fetched; its user frees it between one object and the next
  Arena lasting; // until the file is closed
  NameIndex collection_places;
  LIST(struct Collection) collections; // of the global heap, that have been fetched
} Hdf5;

// The extent's checksum is not verified. Close the file even if this fails.
bool hdf5_open(Hdf5 *file, Extent *extent, Error *error);
void hdf5_close(Hdf5 *file);

// Fails unless these bytes are in the file.
bool hdf5_holds(const Hdf5 *file, uint64_t address, uint64_t size, Error *error);
// Takes bytes off the budget. Fetching does so itself; this is for those that are used again.
bool hdf5_spend(Hdf5 *file, uint64_t size, Error *error);
// Structures lie scattered among the values, so a store does well to fetch several side by side.
void hdf5_expect(const Hdf5 *file, uint64_t address);
bool hdf5_fetch(Hdf5 *file, uint64_t address, uint64_t size, Fields *fields, Error *error);
// The same, for a structure that starts with a signature, which is checked and taken off.
bool hdf5_fetch_signed(Hdf5 *file, const char *signature, uint64_t address, uint64_t size,
                       Fields *fields, Error *error);
// The same, where a checksum follows the `size` bytes. The signature may be empty.
bool hdf5_fetch_summed(Hdf5 *file, const char *signature, uint64_t address, uint64_t size,
                       Fields *fields, Error *error);
bool hdf5_verify(Text bytes, uint64_t expected, uint64_t address, Error *error);

static inline uint64_t hdf5_take_address(const Hdf5 *file, Fields *fields) {
  return fields_number_or_none(fields, file->address_bytes);
}

static inline uint64_t hdf5_take_length(const Hdf5 *file, Fields *fields) {
  return fields_number(fields, file->length_bytes);
}

static inline bool hdf5_fail_version(const char *structure, uint64_t version, Error *error) {
  return malformed(error, "it has an HDF5 %s of version %" PRIu64 ", which is not known", structure,
                   version);
}

// The key of an address in a NameIndex.
static inline Text address_key(const uint64_t *address) {
  return (Text){(const char *)address, sizeof *address};
}
