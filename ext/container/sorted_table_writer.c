// Every entry is a restart point, and a block's last key is its separator: both are allowed.
#include "base/bounds.h"
#include "container/sorted_table.h"

enum { BLOCK_BYTES = 256 * KIB };

bool table_write(void *writer, const void *bytes, size_t size, Error *error) {
  TableWriter *table = writer;
  table->sum = checksum_extend(CHECKSUM_CRC32C, table->sum, bytes, size);
  return output_write(table->output, bytes, size, error);
}

// Of the block that is being written, so far.
static uint64_t block_size(const TableWriter *writer) {
  return writer->output->position - writer->block_start;
}

static bool write_buffer(TableWriter *writer, const Buffer *buffer, Error *error) {
  return buffer_ok(buffer, error) && table_write(writer, buffer->data, buffer->size, error);
}

static void add_entry_head(Buffer *out, Text key, uint64_t value_size) {
  buffer_add_varint(out, 0); // bytes shared with the previous key
  buffer_add_varint(out, key.size);
  buffer_add_varint(out, value_size);
  buffer_add_text(out, key);
}

// Writes the restart points and the trailer, and adds the block's handle to `handle`.
static bool close_block(TableWriter *writer, Buffer *restarts, Buffer *handle, Error *error) {
  if (restarts->size == 0) buffer_add_le(restarts, 0, RESTART_BYTES);
  buffer_add_le(restarts, restarts->size / RESTART_BYTES, RESTART_BYTES);
  if (!write_buffer(writer, restarts, error)) return false;
  restarts->size = 0;
  buffer_add_varint(handle, writer->block_start);
  buffer_add_varint(handle, block_size(writer));
  if (!table_write(writer, &(uint8_t){BLOCK_STORED}, 1, error)) return false;
  uint32_t masked = crc_mask(writer->sum);
  writer->sum = 0;
  writer->block_start = writer->output->position + sizeof masked;
  return output_write(writer->output, &masked, sizeof masked, error) && buffer_ok(handle, error);
}

bool table_end_block(TableWriter *writer, Error *error) {
  if (block_size(writer) == 0) return true;
  Buffer handle = {0};
  bool ok =
      close_block(writer, &writer->restarts, &handle, error) && buffer_ok(&writer->last_key, error);
  buffer_add_le(&writer->index_restarts, writer->index.size, RESTART_BYTES);
  add_entry_head(&writer->index, buffer_text(&writer->last_key), handle.size);
  buffer_add_text(&writer->index, buffer_text(&handle));
  buffer_free(&handle);
  return ok;
}

bool table_start_entry(TableWriter *writer, Text key, uint64_t value_size, Error *error) {
  // A large value gets a block of its own, so that its neighbours can be verified without it.
  bool overflows = block_size(writer) + value_size > BLOCK_BYTES;
  if (overflows && !table_end_block(writer, error)) return false;
  buffer_add_le(&writer->restarts, block_size(writer), RESTART_BYTES);
  writer->last_key.size = 0;
  buffer_add_text(&writer->last_key, key);
  Buffer head = {0};
  add_entry_head(&head, key, value_size);
  bool ok = write_buffer(writer, &head, error);
  buffer_free(&head);
  return ok;
}

bool table_add_entry(TableWriter *writer, Text key, Text value, Error *error) {
  return table_start_entry(writer, key, value.size, error) &&
         table_write(writer, value.data, value.size, error);
}

bool table_finish(TableWriter *writer, Error *error) {
  if (!table_end_block(writer, error)) return false;
  Buffer footer = {0};
  bool ok = close_block(writer, &writer->restarts, &footer, error); // the empty metaindex
  ok = ok && write_buffer(writer, &writer->index, error);
  ok = ok && close_block(writer, &writer->index_restarts, &footer, error);
  while (!footer.failed && footer.size < TABLE_HANDLES_BYTES) buffer_add_byte(&footer, 0);
  buffer_add_text(&footer, TEXT(TABLE_MAGIC));
  ok = ok && output_write_buffer(writer->output, &footer, error);
  buffer_free(&footer);
  return ok;
}

void table_writer_free(TableWriter *writer) {
  buffer_free(&writer->last_key);
  buffer_free(&writer->restarts);
  buffer_free(&writer->index);
  buffer_free(&writer->index_restarts);
}
