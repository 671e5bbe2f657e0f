#include "container/sorted_table.h"

#include <snappy-c.h>

#include "base/bounds.h"

enum { SNAPPY_BEST_RATIO = 22, MAX_KEY_BYTES = 2 * MAX_NAME_BYTES + 2 * KIB };
enum { MAGIC_BYTES = sizeof TABLE_MAGIC - 1 };

// Snappy starts with the inflated size, as a varint of up to five bytes.
static bool size_snappy_block(Extent *extent, Error *error) {
  char head[5];
  size_t head_size = min_u64(sizeof head, extent->size - 1), size;
  if (!extent_peek(extent, 0, head_size, head, error)) return false;
  if (snappy_uncompressed_length(head, head_size, &size) != SNAPPY_OK ||
      size / SNAPPY_BEST_RATIO > extent->size)
    return malformed(error, "the Snappy block at offset %" PRIu64 " claims an impossible size",
                     extent->offset);
  if (max_u64(size, extent->size) > MAX_SNAPPY_BLOCK_BYTES)
    return fail(error, FAULT_LIMIT, "a Snappy block of %zu bytes is over the limit of 512 MiB",
                size);
  extent->compression = COMPRESSION_SNAPPY;
  extent->stored_size = extent->size;
  extent->size = size;
  return true;
}

static bool find_entries(Extent *extent, TableBlock *block, Error *error) {
  // A stored block's extent takes in the compression byte, as its checksum does.
  uint64_t size = extent->compression ? extent->size : extent->size - 1;
  uint32_t n_restarts = 0;
  bool has_count = size >= RESTART_BYTES;
  if (has_count && !extent_peek(extent, size - RESTART_BYTES, RESTART_BYTES, &n_restarts, error))
    return false;
  uint64_t restarts_size = ((uint64_t)n_restarts + 1) * RESTART_BYTES; // with their count
  if (restarts_size > size)
    return malformed(error, "the table block at offset %" PRIu64 " is malformed", block->offset);
  block->entries_end = size - restarts_size;
  return true;
}

static bool set_compression(Extent *extent, uint8_t compression, Error *error) {
  if (compression == BLOCK_STORED) return true;
  if (compression == BLOCK_SNAPPY) return size_snappy_block(extent, error);
  return malformed(error, "a table block has an unknown compression");
}

static bool open_block(SortedTable *table, TableBlock *block, Error *error) {
  if (block->extent) return true;
  uint8_t trailer[BLOCK_TRAILER_BYTES];
  uint64_t trailer_at = add_capped(block->offset, block->size);
  if (!file_read(table->file, trailer_at, sizeof trailer, trailer, error)) return false;
  uint8_t compression = trailer[0];
  uint32_t masked_crc = (uint32_t)load_le(trailer + sizeof compression, sizeof masked_crc);
  Extent *extent = NEW(table->arena, Extent, 1, error);
  if (!extent) return false;
  *extent = (Extent){.file = table->file,
                     .offset = block->offset,
                     .size = block->size + sizeof compression,
                     .checksum = CHECKSUM_CRC32C,
                     .expected = crc_unmask(masked_crc)};
  if (!set_compression(extent, compression, error) || !find_entries(extent, block, error))
    return extent_explain(extent, error);
  block->extent = extent;
  return true;
}

// Turns the previous key into this entry's, and leaves the stream at its value.
static bool read_key(Stream *stream, Buffer *key, uint64_t *value_size, bool is_first,
                     Error *error) {
  uint64_t shared, fresh;
  if (!stream_varint(stream, &shared, error)) return false;
  if (!stream_varint(stream, &fresh, error)) return false;
  if (!stream_varint(stream, value_size, error)) return false;
  if (shared > key->size || fresh > MAX_KEY_BYTES - shared)
    return malformed(error, "a table entry's key is malformed or too long");
  // The fresh bytes go after the old key, so that the two can be compared before it is replaced.
  size_t old_size = key->size;
  if (!stream_append(stream, fresh, key, error)) return false;
  Text old_end = {key->data + shared, old_size - shared}, new_end = {key->data + old_size, fresh};
  if (!is_first && text_compare(old_end, new_end) >= 0)
    return malformed(error, "the table's keys are out of order, or repeated");
  memmove(key->data + shared, new_end.data, fresh);
  key->size = shared + fresh;
  return stream_has(stream, *value_size, error);
}

static bool scan_entries(TableBlock *block, EntryVisitor *visit, void *context, Error *error) {
  Stream stream;
  stream_init(&stream, block->extent, 0, block->entries_end);
  Buffer key = {0};
  bool ok = true;
  while (ok && stream_left(&stream)) {
    uint64_t value_size;
    ok = read_key(&stream, &key, &value_size, stream.at == 0, error);
    if (!ok) break;
    uint64_t next = stream.at + value_size;
    stream.end = next;
    ok = visit(context, buffer_text(&key), &stream, error);
    stream.at = next;
    stream.end = block->entries_end;
  }
  buffer_free(&key);
  return ok;
}

bool table_scan(SortedTable *table, TableBlock *block, bool verify, EntryVisitor *visit,
                void *context, Error *error) {
  if (!open_block(table, block, error)) return false;
  if (verify && !extent_verify(block->extent, error)) return false;
  return scan_entries(block, visit, context, error) || extent_explain(block->extent, error);
}

static bool read_handle(Stream *stream, TableBlock *block, Error *error) {
  return stream_varint(stream, &block->offset, error) && stream_varint(stream, &block->size, error);
}

static bool add_block(void *context, Text key, Stream *value, Error *error) {
  SortedTable *table = context;
  TableBlock block = {0};
  if (!read_handle(value, &block, error)) return false;
  // Blocks that overlapped would let a small file cost any amount of work.
  const TableBlock *earlier = table->blocks.items;
  size_t count = table->blocks.count;
  if (count && block.offset <= add_capped(earlier[count - 1].offset, earlier[count - 1].size))
    return malformed(error, "the table's blocks overlap");
  return arena_text(table->arena, key, &block.separator, error) &&
         APPEND(table->arena, table->blocks, block, error);
}

bool table_open(SortedTable *table, File *file, Arena *arena, Error *error) {
  *table = (SortedTable){.file = file, .arena = arena};
  char magic[sizeof TABLE_MAGIC] = "";
  if (file->size >= TABLE_FOOTER_BYTES &&
      !file_read(file, file->size - MAGIC_BYTES, MAGIC_BYTES, magic, error))
    return false;
  if (strcmp(magic, TABLE_MAGIC) != 0)
    return fail(
        error, FAULT_TRUNCATED,
        "it doesn't end with a TensorFlow table's footer: it is truncated, or is not a checkpoint");
  Extent whole = whole_file(file);
  Stream footer;
  stream_init(&footer, &whole, file->size - TABLE_FOOTER_BYTES, file->size - MAGIC_BYTES);
  TableBlock metaindex, index = {0};
  if (!read_handle(&footer, &metaindex, error) || !read_handle(&footer, &index, error))
    return false;
  if (!table_scan(table, &index, true, add_block, table, error)) return false;
  extent_release(index.extent);
  return table->blocks.count || malformed(error, "its table is empty");
}

TableBlock *table_find(const SortedTable *table, Text key) {
  size_t first = 0;
  for (size_t end = table->blocks.count; first < end;) {
    size_t middle = (first + end) / 2;
    if (text_compare(table->blocks.items[middle].separator, key) < 0)
      first = middle + 1;
    else
      end = middle;
  }
  return first < table->blocks.count ? &table->blocks.items[first] : NULL;
}

bool table_each_entry(File *file, Arena *arena, EntryVisitor *visit, void *context, Error *error) {
  SortedTable table;
  bool ok = table_open(&table, file, arena, error);
  for (size_t i = 0; ok && i < table.blocks.count; i++) {
    TableBlock *block = &table.blocks.items[i];
    ok = table_scan(&table, block, false, visit, context, error) &&
         extent_verify(block->extent, error);
  }
  // The file may outlive the arena.
  extent_release_all(file);
  return ok;
}
