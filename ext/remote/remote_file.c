#include "remote/remote_file.h"

#include <stdio.h>
#include <xxhash.h>

// One that is too long to keep is stood in for by its hash, which is compared but never sent.
static void spell_validator(Text value, bool is_etag, char out[VERSION_BYTES]) {
  bool is_weak = text_take(&value, "W/");
  if (text_take(&value, "\"")) text_drop(&value, "\"");
  bool is_plain = value.size + sizeof "W/\"\"" <= VERSION_BYTES;
  for (size_t i = 0; i < value.size; i++) is_plain &= (unsigned char)value.data[i] >= ' ';
  if (!is_plain)
    snprintf(out, VERSION_BYTES, "%s%016" PRIx64, is_etag ? "W/" : "@",
             (uint64_t)XXH3_64bits(value.data, value.size));
  else if (is_etag)
    snprintf(out, VERSION_BYTES, "%s\"%.*s\"", is_weak ? "W/" : "", (int)value.size, value.data);
  else
    snprintf(out, VERSION_BYTES, "@%.*s", (int)value.size, value.data);
}

void status_set_etag(FileStatus *status, Text etag) {
  if (etag.size) spell_validator(etag, true, status->version);
}

bool fail_other_version(Error *error) {
  return fail(error, FAULT_CHANGED, "it was changed, replaced or deleted while it was being read");
}

// A server weakens an ETag when it compresses its answer.
static Text strengthened(const char *validator) {
  Text text = text_of(validator);
  text_take(&text, "W/");
  return text;
}

bool remote_file_recognize(RemoteFile *file, const Response *response, Error *error) {
  if (file->source.check_answer && !file->source.check_answer(response, error)) return false;
  Text etag = response_header(response, "ETag");
  Text time = response_header(response, "Last-Modified");
  bool is_known = file->validator[0];
  bool goes_by_etag = is_known ? file->validator[0] != '@' : etag.size > 0;
  Text value = goes_by_etag ? etag : time;
  char validator[VERSION_BYTES] = "";
  if (value.size) spell_validator(value, goes_by_etag, validator);
  if (!is_known) memcpy(file->validator, validator, sizeof validator);
  // A bucket's listing may give ETags that its other answers leave out.
  if (!value.size && file->source.has_etag_as_version) return true;
  return text_equal(strengthened(validator), strengthened(file->validator)) ||
         fail_other_version(error);
}

bool remote_file_check_size(RemoteFile *file, uint64_t size, Error *error) {
  if (file->status.kind == PATH_FILE) return size == file->status.size || fail_other_version(error);
  file->status.kind = PATH_FILE;
  file->status.size = size;
  return true;
}
