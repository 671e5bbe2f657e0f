// Zip archives, through libzip. Members become extents, and are then read like any other.
#pragma once

#include "base/name_index.h"
#include "io/extent.h"
#include "io/output.h"

typedef struct {
  Text name;
  Extent *extent;      // NULL if it can't be read
  const char *problem; // and why not
  Fault fault;
} ZipMember;

typedef struct {
  LIST(ZipMember) members;
  NameIndex by_name;
} ZipArchive;

// The arena must outlive the file.
bool zip_list(ZipArchive *archive, File *file, Arena *arena, Error *error);
const ZipMember *zip_find(const ZipArchive *archive, Text name);
Extent *zip_member_extent(const ZipMember *member, Error *error);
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
