// Opens a range of a file in a format, which no SQL can do, for tests/test_ranges.py.
//
//   ranges FILE OFFSET SIZE FORMAT [CRC32 | deflated]
//
// Prints a line for each tensor, "OFFSET HASH" or "error: ...", then one for each of the
// checkpoint's own flaws, then its metadata. If it can't be opened, prints just the error.
#include <stdio.h>
#include <stdlib.h>

#include "format/registry.h"
#include "read/hash.h"

enum { FILE_AT = 1, OFFSET_AT, SIZE_AT, FORMAT_AT, OPTION_AT };

static const Format *format_named(const char *name) {
  for (size_t i = 0; format_at(i); i++)
    if (text_is(text_of(format_at(i)->name), name)) return format_at(i);
  abort();
}

static bool open_range(Checkpoint *checkpoint, char **arguments, Error *error) {
  Extent range = {.file = checkpoint_add_file(checkpoint, arguments[FILE_AT], error),
                  .offset = strtoull(arguments[OFFSET_AT], NULL, 10),
                  .size = strtoull(arguments[SIZE_AT], NULL, 10)};
  if (!range.file) return false;
  const char *option = arguments[OPTION_AT];
  if (text_is(text_of(option), "deflated")) {
    range.compression = COMPRESSION_DEFLATE;
    range.stored_size = range.size;
  } else if (option) {
    range.checksum = CHECKSUM_CRC32;
    range.expected = (uint32_t)strtoul(option, NULL, 10);
  }
  Extent *kept = checkpoint_add_extent(checkpoint, range, error);
  checkpoint->format = format_named(arguments[FORMAT_AT]);
  return kept && checkpoint->format->open(checkpoint, kept, error);
}

static bool print_tensor(Tensor *tensor, Error *error) {
  const char *hash;
  if (!tensor_hash(tensor, &hash, error)) return false;
  const Piece *piece = tensor->pieces;
  printf("%" PRIu64 " %s\n", piece->extent->offset + piece->offset,
         tensor_has_values(tensor) ? hash : "None");
  return true;
}

static bool print_checkpoint(Checkpoint *checkpoint, Error *error) {
  for (size_t i = 0; i < checkpoint->tensors.count; i++)
    if (!print_tensor(checkpoint->tensors.items[i], error)) printf("error: %s\n", error->message);
  for (size_t i = 0; i < checkpoint->flaws.count; i++)
    printf("flaw: %s\n", checkpoint->flaws.items[i]->message);
  Json *metadata = json_new(&checkpoint->arena, json_object(), error);
  if (!metadata) return false;
  const Format *format = checkpoint->format;
  if (format->add_metadata && !format->add_metadata(checkpoint, metadata, error)) return false;
  Text text;
  if (!json_to_text(metadata, &checkpoint->arena, &text, error)) return false;
  puts(text.data);
  return true;
}

int main(int count, char **arguments) {
  if (count <= FORMAT_AT) return EXIT_FAILURE;
  Workers workers = {.threads = 1};
  Storage storage;
  storage_init(&storage, &workers);
  Snapshot snapshot = snapshot_new(&storage);
  Error error;
  Checkpoint *checkpoint = checkpoint_new(&snapshot, arguments[FILE_AT], &error);
  bool ok = checkpoint && open_range(checkpoint, arguments, &error);
  if (!ok || !print_checkpoint(checkpoint, &error)) printf("error: %s\n", error.message);
  checkpoint_release(checkpoint);
  snapshot_free(&snapshot);
  storage_destroy(&storage);
  return EXIT_SUCCESS;
}
