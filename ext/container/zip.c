// libzip reads the directory, through callbacks that serve it the range. An archive is:
//
//   for each member: a local header, the name, extra fields, the member's bytes
//   the directory, with an entry for each member
//   for zip64, two more records
//   the end record
//
//   local header, 30 bytes: "PK\3\4" ... at 26: u16 size of the name, u16 size of the extra fields
//   end record, 22 bytes:   "PK\5\6" ... at 12: u32 size of the directory, u32 its offset
#include "container/zip.h"

#include <zip.h>

#include "base/bounds.h"
#include "container/range.h"
#include "io/stream.h"

#ifndef ZIP_ER_TRUNCATED_ZIP // before libzip 1.11
#define ZIP_ER_TRUNCATED_ZIP 35
#endif

enum { LOCAL_HEADER_BYTES = 30, NAME_SIZE_AT = 26 };
enum { END_BYTES = 22, DIRECTORY_SIZE_AT = 12, DIRECTORY_OFFSET_AT = 16, ZIP64_END_BYTES = 76 };

typedef struct {
  Stream stream;
  bool serves_zeros;     // in place of the file's bytes; see find_least_offset
  uint64_t directory_at; // if the end record says so beyond doubt; else 0
  uint64_t last_read_at, bytes_read;
  zip_error_t status;
  Error *error;
  bool failed; // `error` is set
} Input;

static bool fetch(Input *input, void *data, uint64_t size) {
  if (input->serves_zeros) {
    memset(data, 0, size);
    return stream_skip(&input->stream, size, input->error);
  }
  // libzip first searches the last 64 KiB for the end record. Most of that is members' bytes.
  bool is_search = input->bytes_read == 0 && size == stream_left(&input->stream);
  if (is_search && input->stream.at < input->directory_at) {
    uint64_t spared = input->directory_at - input->stream.at;
    memset(data, 0, spared);
    if (!stream_skip(&input->stream, spared, input->error)) return false;
    data = (char *)data + spared;
    size -= spared;
  }
  input->bytes_read += size;
  if (input->bytes_read > MAX_HEADER_BYTES)
    return fail(input->error, FAULT_LIMIT, "its zip directory is over the limit of 256 MiB");
  return stream_read(&input->stream, size, data, input->error);
}

static zip_int64_t read_input(Input *input, void *data, uint64_t size) {
  size = min_u64(size, stream_left(&input->stream));
  input->last_read_at = input->stream.at;
  if (fetch(input, data, size)) return (zip_int64_t)size;
  input->failed = true;
  zip_error_set(&input->status, ZIP_ER_READ, 0);
  return -1;
}

static zip_int64_t seek_input(Input *input, void *request, uint64_t size) {
  Stream *stream = &input->stream;
  zip_int64_t position =
      zip_source_seek_compute_offset(stream->at, stream->end, request, size, &input->status);
  if (position < 0) return -1;
  stream->at = (uint64_t)position;
  return 0;
}

static zip_int64_t stat_input(const Input *input, zip_stat_t *info) {
  info->size = input->stream.end;
  info->valid |= ZIP_STAT_SIZE;
  return sizeof *info;
}

static zip_int64_t serve_input(void *context, void *data, zip_uint64_t size,
                               zip_source_cmd_t command) {
  Input *input = context;
  switch (command) {
  case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
  case ZIP_SOURCE_READ: return read_input(input, data, size);
  case ZIP_SOURCE_TELL: return (zip_int64_t)input->stream.at;
  case ZIP_SOURCE_ERROR: return zip_error_to_data(&input->status, data, size);
  case ZIP_SOURCE_SEEK: return seek_input(input, data, size);
  case ZIP_SOURCE_STAT: return stat_input(input, data);
  default: return 0;
  }
}

static bool zip_failed(const Input *input, zip_error_t *status, Error *error) {
  if (input->failed) return false;
  int code = zip_error_code_zip(status);
  if (code == ZIP_ER_MEMORY) return fail_memory(error);
  if (code == ZIP_ER_NOZIP || code == ZIP_ER_TRUNCATED_ZIP)
    return fail(error, FAULT_TRUNCATED, "truncated: the zip's central directory is missing");
  return malformed(error, "the zip is damaged: %s", zip_error_strerror(status));
}

// libzip has no call for where a member is, so we watch where it goes for the first byte. It is
// served zeros on the way, which spares a read for each member: it sees a local header with no name
// and no extra fields, and goes to the end of that.
static bool find_least_offset(zip_t *zip, Input *input, uint64_t index, uint64_t *offset,
                              Error *error) {
  input->serves_zeros = true;
  zip_file_t *member = zip_fopen_index(zip, index, ZIP_FL_COMPRESSED);
  if (!member) return zip_failed(input, zip_get_error(zip), error);
  char first;
  bool ok = zip_fread(member, &first, 1) == 1;
  if (!ok) zip_failed(input, zip_file_get_error(member), error);
  *offset = input->last_read_at;
  zip_fclose(member);
  return ok;
}

static bool locate(ZipMember *member, Error *error) {
  const Extent *range = member->unlocated_in;
  if (!range) return true;
  uint64_t offset = member->extent.offset - range->offset;
  struct {
    uint16_t name, extra_fields;
  } sizes;
  if (!range_read(range, offset - sizeof sizes, sizeof sizes, &sizes, error)) return false;
  offset += (uint64_t)sizes.name + sizes.extra_fields;
  if (offset > range->size)
    return malformed(error, "the zip is damaged: a header runs past its end");
  if (!range_holds(range, offset, member->extent.stored_size, error)) return false;
  member->extent.offset = range->offset + offset;
  member->unlocated_in = NULL;
  return true;
}

static bool describe(zip_t *zip, Input *input, const zip_stat_t *info, ZipMember *member,
                     Error *error) {
  bool is_deflated = info->comp_method == ZIP_CM_DEFLATE;
  bool is_stored = info->comp_method == ZIP_CM_STORE;
  if (info->encryption_method != ZIP_EM_NONE || !(is_deflated || is_stored))
    return fail(error, FAULT_UNSUPPORTED,
                "it is encrypted, or compressed by a method other than deflate");
  bool is_possible = is_deflated ? info->size / DEFLATE_BEST_RATIO <= info->comp_size
                                 : info->size == info->comp_size;
  if (!is_possible) return malformed(error, "it claims an impossible size");

  const Extent *range = input->stream.extent;
  uint64_t offset = 0;
  if (info->comp_size) {
    if (!find_least_offset(zip, input, info->index, &offset, error)) return false;
    member->unlocated_in = range;
    member->header_offset = offset - LOCAL_HEADER_BYTES;
  }
  member->extent = range_part(range, offset, info->size);
  member->extent.stored_size = info->comp_size;
  member->extent.expected = info->crc;
  member->extent.checksum = CHECKSUM_CRC32;
  member->extent.compression = is_deflated ? COMPRESSION_DEFLATE : COMPRESSION_NONE;
  // One that is sure not to fit is located now, which says by how much.
  return range_fits(offset, info->comp_size, range->size) || locate(member, error);
}

static bool add_member(ZipArchive *archive, zip_t *zip, Input *input, Arena *arena, Error *error) {
  size_t index = archive->n_members++;
  ZipMember *member = &archive->members[index];
  zip_stat_t info;
  if (zip_stat_index(zip, index, ZIP_FL_ENC_RAW, &info))
    return zip_failed(input, zip_get_error(zip), error);
  if (!arena_text(arena, text_of(info.name), &member->name, error)) return false;
  if (zip_find(archive, member->name))
    return malformed(error, "the zip has the member '%s' more than once", shown(member->name).text);
  if (!describe(zip, input, &info, member, error)) {
    if (input->failed || error_is_fatal(error)) return false;
    member->fault = error->fault;
    member->problem = arena_printf(arena, error, "%s", error->message);
    if (!member->problem) return false;
  }
  return name_index_add(&archive->by_name, arena, member->name, index, error);
}

static bool add_members(ZipArchive *archive, zip_t *zip, Input *input, Arena *arena, Error *error) {
  size_t count = (size_t)zip_get_num_entries(zip, 0);
  archive->members = NEW(arena, ZipMember, count, error);
  if (!archive->members || !name_index_reserve(&archive->by_name, arena, count, error))
    return false;
  while (archive->n_members < count)
    if (!add_member(archive, zip, input, arena, error)) return false;
  return true;
}

// Of archives that are joined end to end, libzip would read one and ignore the rest. The last one's
// directory then seems to end long before its end record.
static bool find_directory(const Extent *range, uint64_t *directory_at, Error *error) {
  char end[END_BYTES];
  if (range->size < sizeof end) return true;
  if (!range_read(range, range->size - sizeof end, sizeof end, end, error)) return false;
  if (memcmp(end, "PK\5\6", 4) != 0) return true;
  uint64_t size = load_le(end + DIRECTORY_SIZE_AT, 4);
  uint64_t offset = load_le(end + DIRECTORY_OFFSET_AT, 4);
  if (size == UINT32_MAX || offset == UINT32_MAX) return true; // only the zip64 record has them
  uint64_t end_at = range->size - END_BYTES;
  if (offset + size == end_at || offset + size + ZIP64_END_BYTES == end_at) *directory_at = offset;
  if (offset + size + ZIP64_END_BYTES + END_BYTES >= range->size) return true;
  return fail(error, FAULT_UNSUPPORTED,
              "it is several zips joined together, as a PyTorch distributed checkpoint is, or is "
              "damaged at its end");
}

bool zip_list(ZipArchive *archive, Extent *range, Arena *arena, Error *error) {
  *archive = (ZipArchive){.file = range->file};
  Input input = {.error = error};
  if (!range_accept(range, error) || !find_directory(range, &input.directory_at, error))
    return false;
  stream_init(&input.stream, range, 0, range->size);
  zip_error_t status;
  zip_error_init(&status);
  zip_source_t *source = zip_source_function_create(serve_input, &input, &status);
  zip_t *zip = source ? zip_open_from_source(source, ZIP_RDONLY, &status) : NULL;
  bool ok = false;
  if (zip) {
    ok = !input.failed && add_members(archive, zip, &input, arena, error);
    zip_discard(zip); // and the source with it
  } else {
    zip_failed(&input, &status, error);
    zip_source_free(source);
  }
  zip_error_fini(&status);
  return ok;
}

ZipMember *zip_find(const ZipArchive *archive, Text name) {
  const NameEntry *entry = name_index_find(&archive->by_name, name);
  return entry ? &archive->members[entry->value] : NULL;
}

static bool blame_member(const ZipMember *member, Error *error) {
  return fail_within(error, "member '%s'", shown(member->name).text);
}

bool zip_check_member(const ZipMember *member, Error *error) {
  if (!member->problem) return true;
  error_set(error, member->fault, "%s", member->problem);
  return blame_member(member, error);
}

bool zip_locate(ZipMember *member, Error *error) {
  if (!zip_check_member(member, error)) return false;
  if (locate(member, error)) return true;
  return error_is_fatal(error) ? false : blame_member(member, error);
}

bool zip_read_trailing_crc(const Extent *range, uint64_t offset, bool *is_there, uint32_t *crc,
                           Error *error) {
  struct {
    char magic[4];
    uint32_t crc;
  } descriptor = {0};
  bool has_room = range_fits(offset, sizeof descriptor, range->size);
  if (has_room && !range_read(range, offset, sizeof descriptor, &descriptor, error)) return false;
  *is_there = memcmp(descriptor.magic, "PK\7\10", sizeof descriptor.magic) == 0;
  *crc = descriptor.crc;
  return true;
}

Text zip_first_name(Text head) {
  if (head.size < LOCAL_HEADER_BYTES) return TEXT("");
  Text name = text_from(head, LOCAL_HEADER_BYTES);
  return text_head(name, min_u64(name.size, load_le(head.data + NAME_SIZE_AT, 2)));
}
