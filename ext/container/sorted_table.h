// TensorFlow's sorted table: the container of V1 files and of V2 indexes.
//
//   data blocks, a metaindex block, an index block, a 48-byte footer
//   block:  entries, u32 restart offsets, u32 their count; then a compression byte and a masked CRC
//   entry:  three varints (key bytes shared with the previous key, other key bytes, value size),
//           the other key bytes, the value
//   handle: two varints (a block's offset, and its size up to the compression byte)
//   index:  a block whose keys are separators, and whose values are handles
//   footer: the handles of the metaindex and the index, padded to 40 bytes; the magic number
//
// A V1 block can be 2 GB, so values are given by position and never held.
#pragma once

#include "io/output.h"
#include "io/stream.h"

#define TABLE_MAGIC "\x57\xfb\x80\x8b\x24\x75\x47\xdb"

enum { TABLE_FOOTER_BYTES = 48, TABLE_HANDLES_BYTES = 40, BLOCK_TRAILER_BYTES = 5 };
enum { RESTART_BYTES = 4 };
enum { BLOCK_STORED = 0, BLOCK_SNAPPY = 1 };

typedef struct {
  Text separator; // at or after its last key, and before the next block's first
  uint64_t offset, size;
  Extent *extent; // once opened
  uint64_t entries_end;
  void *memo; // the caller's
} TableBlock;

typedef struct {
  File *file;
  Arena *arena;
  LIST(TableBlock) blocks;
} SortedTable;

// Reads the footer and the index block. The arena must outlive the file.
bool table_open(SortedTable *table, File *file, Arena *arena, Error *error);
// The block that would hold `key`, or NULL.
TableBlock *table_find(const SortedTable *table, Text key);

// `value` is narrowed to the entry's value. `key` lasts only for the call.
typedef bool EntryVisitor(void *context, Text key, Stream *value, Error *error);
// Unless `verify` is set, the block's checksum is consulted only to explain a failure; the caller
// verifies `block->extent` before it shows anything.
bool table_scan(SortedTable *table, TableBlock *block, bool verify, EntryVisitor *visit,
                void *context, Error *error);
// Opens the file's table and scans all of it. What the visitor has done counts only if this
// succeeds.
bool table_each_entry(File *file, Arena *arena, EntryVisitor *visit, void *context, Error *error);

// Writes entries in key order, streaming their values. Start from {.output = ...}.
typedef struct {
  Output *output;
  uint64_t block_start;
  uint32_t sum;
  Buffer last_key, restarts, index, index_restarts;
} TableWriter;

// Follow it with exactly `value_size` bytes through table_write.
bool table_start_entry(TableWriter *writer, Text key, uint64_t value_size, Error *error);
bool table_write(void *writer, const void *bytes, size_t size, Error *error);
bool table_add_entry(TableWriter *writer, Text key, Text value, Error *error);
// Closes the current block, if it has entries.
bool table_end_block(TableWriter *writer, Error *error);
bool table_finish(TableWriter *writer, Error *error);
void table_writer_free(TableWriter *writer);
