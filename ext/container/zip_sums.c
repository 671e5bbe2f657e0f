// libzip can't change a member where it lies, and torch finds its storages by their alignment. So
// a patch keeps an archive's layout, and needs to know where a member's CRC is recorded:
//
//   local header:    "PK\3\4" ... at 14: the CRC, unless the member has a descriptor
//   descriptor:      after the member's bytes: perhaps "PK\7\10", then the CRC
//   directory entry: "PK\1\2" ... at 8: u16 flags; at 16: the CRC; at 28: three u16 sizes of what
//                    follows its 46 bytes
//   zip64 locator:   just before the end record: "PK\6\7" ... at 8: u64 offset of the zip64 record
//   zip64 record:    at 48: u64 offset of the directory
//   end record:      "PK\5\6" ... at 16: u32 offset of the directory; then a comment
#include <stdlib.h>

#include "container/range.h"
#include "container/zip.h"
#include "io/stream.h"

enum { LOCAL_CRC_AT = 14, MAGIC_BYTES = 4 };
enum { ENTRY_BYTES = 46, FLAGS_AT = 8, ENTRY_CRC_AT = 16, SIZES_AT = 28, HAS_DESCRIPTOR = 8 };
enum { LOCATOR_BYTES = 20, RECORD_OFFSET_AT = 8, RECORD_DIRECTORY_AT = 48 };
enum { END_BYTES = 22, END_DIRECTORY_AT = 16 };

static bool unexpected(Error *error) {
  return malformed(error, "the zip's directory is not where, or what, its end record says");
}

static bool read_directory_offset(const Extent *range, Text tail, uint64_t *offset, Error *error) {
  size_t end = tail.size - min_u64(tail.size, END_BYTES);
  while (end && !text_starts(text_from(tail, end), "PK\5\6")) end--;
  if (end < LOCATOR_BYTES) return unexpected(error);
  *offset = load_le(tail.data + end + END_DIRECTORY_AT, sizeof(uint32_t));
  Text locator = text_from(tail, end - LOCATOR_BYTES);
  if (!text_starts(locator, "PK\6\7")) return true;
  uint64_t record = load_le(locator.data + RECORD_OFFSET_AT, sizeof(uint64_t));
  return range_read(range, add_capped(record, RECORD_DIRECTORY_AT), sizeof *offset, offset, error);
}

static bool find_directory(const Extent *range, uint64_t *offset, Error *error) {
  size_t size = min_u64(range->size, LOCATOR_BYTES + END_BYTES + UINT16_MAX);
  char *tail = allocate(size, error);
  bool ok = tail && range_read(range, range->size - size, size, tail, error) &&
            read_directory_offset(range, (Text){tail, size}, offset, error);
  free(tail);
  return ok && (*offset <= range->size || unexpected(error));
}

static bool find_own_sum(const Extent *range, const ZipMember *member, bool has_descriptor,
                         uint64_t *offset, Error *error) {
  *offset = member->header_offset + LOCAL_CRC_AT;
  if (!has_descriptor) return true;
  uint64_t end = member->extent.offset - range->offset + member->extent.stored_size;
  bool has_magic;
  uint32_t crc;
  if (!zip_read_trailing_crc(range, end, &has_magic, &crc, error)) return false;
  *offset = end + (has_magic ? MAGIC_BYTES : 0);
  return true;
}

ZipSumPlaces *zip_find_sums(const ZipArchive *archive, Extent *range, Arena *arena, Error *error) {
  ZipSumPlaces *places = NEW(arena, ZipSumPlaces, archive->n_members, error);
  uint64_t directory;
  if (!places || !find_directory(range, &directory, error)) return NULL;
  Stream stream;
  stream_init(&stream, range, directory, range->size);
  for (size_t i = 0; i < archive->n_members; i++) {
    const ZipMember *member = &archive->members[i];
    char entry[ENTRY_BYTES];
    places[i].in_directory = stream.at + ENTRY_CRC_AT;
    if (!stream_read(&stream, sizeof entry, entry, error)) return NULL;
    bool is_members = memcmp(entry, "PK\1\2", MAGIC_BYTES) == 0 &&
                      load_le(entry + ENTRY_CRC_AT, sizeof(uint32_t)) == member->extent.expected;
    if (!is_members) {
      unexpected(error);
      return NULL;
    }
    uint16_t sizes[3];
    memcpy(sizes, entry + SIZES_AT, sizeof sizes);
    if (!stream_skip(&stream, (uint64_t)sizes[0] + sizes[1] + sizes[2], error)) return NULL;
    bool has_descriptor = entry[FLAGS_AT] & HAS_DESCRIPTOR;
    if (!find_own_sum(range, member, has_descriptor, &places[i].by_member, error)) return NULL;
  }
  return places;
}
