// Zip archives, through libzip. Members become extents, and are then read like any other.
#pragma once

#include "base/name_index.h"
#include "io/extent.h"
#include "io/output.h"

typedef struct {
  Text name;
  Extent extent;
  // Set until the member is located. Its extent's offset is then only a lower bound, since the
  // directory doesn't say how long the header before its bytes is.
  const Extent *unlocated_in;
  uint64_t header_offset; // within the archive; 0 if the member is empty
  const char *problem;    // why it can't be read, or NULL
  Fault fault;
  bool is_reported; // its format has put off an error about it, so a check needn't add another
} ZipMember;

typedef struct {
  const File *file;
  ZipMember *members;
  size_t n_members;
  NameIndex by_name;
} ZipArchive;

// Reads the directory of the archive that fills `range`, and none of its members. The range and
// the arena must last as long as the file. Only the connection's thread may use the archive.
bool zip_list(ZipArchive *archive, Extent *range, Arena *arena, Error *error);
ZipMember *zip_find(const ZipArchive *archive, Text name);
// Fails if the directory shows that the member can't be read.
bool zip_check_member(const ZipMember *member, Error *error);
// Checks the member, and makes its extent ready to be read. Only the first call reads the file.
bool zip_locate(ZipMember *member, Error *error);
// A writer that streams puts a member's CRC after its bytes, which end at `offset` in the archive.
bool zip_read_trailing_crc(const Extent *range, uint64_t offset, bool *is_there, uint32_t *crc,
                           Error *error);
// Where in the archive a member's CRC is recorded.
typedef struct {
  uint64_t by_member, in_directory;
} ZipSumPlaces;

// For each member, in the arena. They must all have been located.
ZipSumPlaces *zip_find_sums(const ZipArchive *archive, Extent *range, Arena *arena, Error *error);
// The name of the first member, from the first bytes of the file.
Text zip_first_name(Text head);

static inline bool zip_has_magic(Text head) {
  return text_starts(head, "PK\3\4") || text_starts(head, "PK\5\6");
}

// Gives the next bytes of a member. They stay valid until the next call.
typedef bool MemberProducer(void *context, uint64_t offset, Text *bytes, Error *error);

typedef struct {
  const char *name; // UTF-8
  uint64_t size;
  MemberProducer *produce;
  void *context;
} NewZipMember;

// Members are stored, not compressed.
bool zip_write(Output *output, const NewZipMember *members, size_t count, Arena *arena,
               Error *error);
