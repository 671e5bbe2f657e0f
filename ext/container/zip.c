#include "container/zip.h"

#include <zip.h>

#include "base/bounds.h"
#include "io/stream.h"

#ifndef ZIP_ER_TRUNCATED_ZIP // before libzip 1.11
#define ZIP_ER_TRUNCATED_ZIP 35
#endif

enum { LOCAL_HEADER_BYTES = 30, NAME_LENGTH_AT = 26, DEFLATE_BEST_RATIO = 1032 };

typedef struct {
  Extent whole;
  Stream stream;
  uint64_t last_read_at, bytes_read;
  zip_error_t status;
  Error *error;
  bool failed;
} Input;

static zip_int64_t read_input(Input *input, void *data, uint64_t size) {
  size = min_u64(size, stream_left(&input->stream));
  input->last_read_at = input->stream.at;
  input->bytes_read += size;
  if (input->bytes_read > MAX_HEADER_BYTES)
    error_set(input->error, FAULT_LIMIT, "its zip directory is over the limit of 256 MiB");
  else if (stream_read(&input->stream, size, data, input->error))
    return (zip_int64_t)size;
  input->failed = true;
  zip_error_set(&input->status, ZIP_ER_READ, 0);
  return -1;
}

static zip_int64_t serve_input(void *context, void *data, zip_uint64_t size,
                               zip_source_cmd_t command) {
  Input *input = context;
  zip_int64_t position;
  switch (command) {
  case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
  case ZIP_SOURCE_READ: return read_input(input, data, size);
  case ZIP_SOURCE_TELL: return (zip_int64_t)input->stream.at;
  case ZIP_SOURCE_ERROR: return zip_error_to_data(&input->status, data, size);
  case ZIP_SOURCE_SEEK:
    position = zip_source_seek_compute_offset(input->stream.at, input->whole.size, data, size,
                                              &input->status);
    if (position >= 0) input->stream.at = (uint64_t)position;
    return position < 0 ? -1 : 0;
  case ZIP_SOURCE_STAT:
    ((zip_stat_t *)data)->size = input->whole.size;
    ((zip_stat_t *)data)->valid |= ZIP_STAT_SIZE;
    return sizeof(zip_stat_t);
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

// libzip has no call for where a member's bytes start, so watch where it goes for the first one.
static bool find_offset(zip_t *zip, Input *input, uint64_t index, uint64_t *offset, Error *error) {
  char first;
  zip_file_t *member = zip_fopen_index(zip, index, ZIP_FL_COMPRESSED);
  bool ok = member && zip_fread(member, &first, 1) == 1;
  *offset = input->last_read_at;
  if (!ok) zip_failed(input, member ? zip_file_get_error(member) : zip_get_error(zip), error);
  if (member) zip_fclose(member);
  return ok;
}

static bool describe(zip_t *zip, Input *input, const zip_stat_t *info, Extent *extent,
                     Error *error) {
  bool is_deflated = info->comp_method == ZIP_CM_DEFLATE;
  if (info->encryption_method != ZIP_EM_NONE || (!is_deflated && info->comp_method != ZIP_CM_STORE))
    return fail(error, FAULT_UNSUPPORTED,
                "it is encrypted, or compressed by a method other than deflate");
  if (is_deflated ? info->size / DEFLATE_BEST_RATIO > info->comp_size
                  : info->size != info->comp_size)
    return malformed(error, "it claims an impossible size");
  *extent = (Extent){.file = input->whole.file,
                     .size = info->size,
                     .stored_size = info->comp_size,
                     .expected = info->crc,
                     .checksum = CHECKSUM_CRC32,
                     .compression = is_deflated ? COMPRESSION_DEFLATE : COMPRESSION_NONE};
  return info->comp_size == 0 || (find_offset(zip, input, info->index, &extent->offset, error) &&
                                  file_holds(extent->file, extent->offset, info->comp_size, error));
}

static bool add_member(ZipArchive *archive, zip_t *zip, Input *input, uint64_t index, Arena *arena,
                       Error *error) {
  zip_stat_t info;
  if (zip_stat_index(zip, index, ZIP_FL_ENC_RAW, &info))
    return zip_failed(input, zip_get_error(zip), error);
  ZipMember member = {.extent = NEW(arena, Extent, 1, error)};
  if (!member.extent || !arena_text(arena, text_of(info.name), &member.name, error)) return false;
  if (zip_find(archive, member.name))
    return malformed(error, "the zip has the member '%s' more than once", shown(member.name).text);
  if (!describe(zip, input, &info, member.extent, error)) {
    if (input->failed || error_is_fatal(error)) return false;
    member.extent = NULL;
    member.fault = error->fault;
    if (!(member.problem = arena_printf(arena, error, "%s", error->message))) return false;
  }
  return name_index_add(&archive->by_name, arena, member.name, archive->members.count, error) &&
         APPEND(arena, archive->members, member, error);
}

// Of archives that are joined end to end, libzip would read one and ignore the rest. The record at
// the end gives the directory's size and offset, and zip64 puts two more records before it.
static bool check_is_one_archive(File *file, Error *error) {
  enum { END_BYTES = 22, SIZE_AT = 12, OFFSET_AT = 16, ZIP64_END_BYTES = 76 };
  char end[END_BYTES];
  if (file->size < sizeof end) return true;
  if (!file_read(file, file->size - sizeof end, sizeof end, end, error)) return false;
  uint64_t size = load_le(end + SIZE_AT, 4), offset = load_le(end + OFFSET_AT, 4);
  if (memcmp(end, "PK\5\6", 4) != 0 || size == UINT32_MAX || offset == UINT32_MAX) return true;
  return offset + size + sizeof end + ZIP64_END_BYTES >= file->size ||
         fail(error, FAULT_UNSUPPORTED,
              "it is several zips joined together, as a PyTorch distributed checkpoint is, or is "
              "damaged at its end");
}

bool zip_list(ZipArchive *archive, File *file, Arena *arena, Error *error) {
  *archive = (ZipArchive){0};
  if (!check_is_one_archive(file, error)) return false;
  Input input = {.whole = whole_file(file), .error = error};
  stream_init(&input.stream, &input.whole, 0, file->size);
  zip_error_t status;
  zip_error_init(&status);
  zip_source_t *source = zip_source_function_create(serve_input, &input, &status);
  zip_t *zip = source ? zip_open_from_source(source, ZIP_RDONLY, &status) : NULL;
  bool ok = zip ? !input.failed : zip_failed(&input, &status, error);
  for (zip_int64_t i = 0; ok && i < zip_get_num_entries(zip, 0); i++)
    ok = add_member(archive, zip, &input, (uint64_t)i, arena, error);
  if (zip)
    zip_discard(zip);
  else
    zip_source_free(source);
  zip_error_fini(&status);
  return ok;
}

const ZipMember *zip_find(const ZipArchive *archive, Text name) {
  const NameEntry *entry = name_index_find(&archive->by_name, name);
  return entry ? &archive->members.items[entry->value] : NULL;
}

Extent *zip_member_extent(const ZipMember *member, Error *error) {
  if (!member->extent)
    error_set(error, member->fault, "member '%s': %s", shown(member->name).text, member->problem);
  return member->extent;
}

Text zip_first_name(Text head) {
  if (head.size < LOCAL_HEADER_BYTES) return TEXT("");
  Text name = text_from(head, LOCAL_HEADER_BYTES);
  return text_head(name, min_u64(name.size, load_le(head.data + NAME_LENGTH_AT, 2)));
}
