// Writing a header. Each member ends in a comma, and the last one's becomes the closing brace.
#include "format/safetensors/types.h"

enum { LARGEST_HEADER = 100000000 }; // that the safetensors library opens

void safetensors_start_header(Buffer *header) {
  buffer_add_le(header, 0, SAFETENSORS_LENGTH_BYTES);
  buffer_add_byte(header, '{');
}

void safetensors_add_metadata_member(Buffer *header, const Json *metadata) {
  buffer_add_text(header, TEXT("\"" SAFETENSORS_METADATA_KEY "\":"));
  json_write(header, metadata);
  buffer_add_byte(header, ',');
}

void safetensors_end_entry(Buffer *header, uint64_t offset, uint64_t size) {
  buffer_printf(header, ",\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]},", offset, offset + size);
}

bool safetensors_end_header(Buffer *header, Error *error) {
  if (!header->failed) header->data[header->size - 1] = '}';
  while (!header->failed && header->size % 8) buffer_add_byte(header, ' ');
  if (!buffer_ok(header, error)) return false;
  uint64_t size = header->size - SAFETENSORS_LENGTH_BYTES;
  memcpy(header->data, &size, sizeof size);
  return size <= LARGEST_HEADER ||
         fail(error, FAULT_LIMIT, "its header would pass safetensors' limit of 100 MB");
}
