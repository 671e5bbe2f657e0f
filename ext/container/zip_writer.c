// libzip pulls each member from a source, and pushes the archive to another, inside zip_close.
#include <sys/stat.h>
#include <zip.h>

#include "container/zip.h"

typedef struct {
  Output *output;
  uint64_t size;
  zip_error_t status;
  Error *error;
  bool failed; // `error` is set
} Archive;

typedef struct {
  Archive *archive;
  const NewZipMember *member;
  uint64_t offset;
  Text ready; // produced, and not yet given to libzip
} MemberSource;

static zip_int64_t give_up(Archive *archive) {
  archive->failed = true;
  zip_error_set(&archive->status, ZIP_ER_WRITE, 0);
  return -1;
}

static zip_int64_t read_member(MemberSource *source, void *data, uint64_t size) {
  const NewZipMember *member = source->member;
  if (source->offset == member->size) return 0;
  if (source->ready.size == 0 &&
      !member->produce(member->context, source->offset, &source->ready, source->archive->error))
    return give_up(source->archive);
  size = min_u64(size, source->ready.size);
  memcpy(data, source->ready.data, size);
  source->ready = text_from(source->ready, size);
  source->offset += size;
  return (zip_int64_t)size;
}

static zip_int64_t serve_member(void *context, void *data, zip_uint64_t size,
                                zip_source_cmd_t command) {
  MemberSource *source = context;
  zip_stat_t *info = data;
  switch (command) {
  case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
  case ZIP_SOURCE_READ: return read_member(source, data, size);
  case ZIP_SOURCE_ERROR: return zip_error_to_data(&source->archive->status, data, size);
  case ZIP_SOURCE_STAT:
    info->size = source->member->size;
    info->valid |= ZIP_STAT_SIZE;
    return sizeof *info;
  default: return 0;
  }
}

static zip_int64_t write_archive(Archive *archive, const void *data, uint64_t size) {
  archive->size = max_u64(archive->size, archive->output->position + size);
  if (!output_write(archive->output, data, size, archive->error)) return give_up(archive);
  return (zip_int64_t)size;
}

static zip_int64_t seek_archive(Archive *archive, void *request, uint64_t size) {
  zip_int64_t position = zip_source_seek_compute_offset(archive->output->position, archive->size,
                                                        request, size, &archive->status);
  if (position < 0) return -1;
  if (!output_seek(archive->output, (uint64_t)position, archive->error)) return give_up(archive);
  return 0;
}

static zip_int64_t serve_archive(void *context, void *data, zip_uint64_t size,
                                 zip_source_cmd_t command) {
  Archive *archive = context;
  switch (command) {
  case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
  case ZIP_SOURCE_ERROR: return zip_error_to_data(&archive->status, data, size);
  case ZIP_SOURCE_TELL_WRITE: return (zip_int64_t)archive->output->position;
  case ZIP_SOURCE_WRITE: return write_archive(archive, data, size);
  case ZIP_SOURCE_SEEK_WRITE: return seek_archive(archive, data, size);
  default: return 0;
  }
}

static bool add_member(zip_t *zip, MemberSource *member) {
  zip_source_t *source = zip_source_function(zip, serve_member, member);
  if (!source) return false;
  zip_int64_t added = zip_file_add(zip, member->member->name, source, ZIP_FL_ENC_UTF_8);
  if (added < 0) {
    zip_source_free(source);
    return false;
  }
  zip_uint64_t index = (zip_uint64_t)added;
  if (zip_set_file_compression(zip, index, ZIP_CM_STORE, 0) != 0) return false;
  zip_uint32_t attributes = (zip_uint32_t)(S_IFREG | 0644) << 16; // Unix's are in the upper half
  return zip_file_set_external_attributes(zip, index, 0, ZIP_OPSYS_UNIX, attributes) == 0;
}

bool zip_write(Output *output, const NewZipMember *members, size_t count, Arena *arena,
               Error *error) {
  MemberSource *sources = NEW(arena, MemberSource, count, error);
  if (!sources) return false;
  Archive archive = {.output = output, .error = error};
  zip_source_t *target = zip_source_function_create(serve_archive, &archive, NULL);
  zip_t *zip = target ? zip_open_from_source(target, ZIP_CREATE | ZIP_TRUNCATE, NULL) : NULL;
  if (!zip) {
    zip_source_free(target);
    return fail_memory(error);
  }
  bool ok = true;
  for (size_t i = 0; ok && i < count; i++) {
    sources[i] = (MemberSource){.archive = &archive, .member = &members[i]};
    ok = add_member(zip, &sources[i]);
  }
  // libzip overlooks some failed writes, so our own record of them counts too.
  if (ok && zip_close(zip) == 0) return !archive.failed;
  if (!archive.failed)
    error_set(error, FAULT_UNREADABLE, "cannot write the zip: %s", zip_strerror(zip));
  zip_discard(zip);
  return false;
}
