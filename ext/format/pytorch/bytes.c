#include "format/pytorch/bytes.h"

static bool wrong_size(uint64_t size, Error *error) {
  return malformed(error, "it doesn't hold the %" PRIu64 " bytes that its shape needs", size);
}

static bool count_characters(void *total, const void *utf8, size_t size, Error *error) {
  (void)error;
  uint64_t count = 0;
  for (size_t i = 0; i < size; i++) count += (((const uint8_t *)utf8)[i] & 0xc0) != 0x80;
  *(uint64_t *)total += count;
  return true;
}

static bool count_bytes(const PickledString *bytes, uint64_t *size, Error *error) {
  Stream stream;
  stream_init(&stream, bytes->extent, bytes->offset, bytes->offset + bytes->text.size);
  *size = 0;
  return stream_pour(&stream, bytes->text.size, count_characters, size, error);
}

// An extent has one codec, so a pickle that is itself compressed is inflated into memory.
static File *inflate(TorchFile *torch, Extent *extent, Error *error) {
  if (torch->inflated_from == extent) return torch->inflated;
  if (extent->size > MAX_PARSED_BYTES) {
    error_set(error, FAULT_LIMIT, "its compressed pickle of arrays is over the limit of 512 MiB");
    return NULL;
  }
  char *bytes = arena_array(&torch->checkpoint->arena, extent->size, 1, error);
  if (!bytes || !extent_read(extent, 0, extent->size, bytes, error)) return NULL;
  File *file =
      checkpoint_add_memory(torch->checkpoint, extent->file, (Text){bytes, extent->size}, error);
  if (!file) return NULL;
  torch->inflated_from = extent;
  torch->inflated = file;
  return file;
}

static Extent *add_latin1_extent(TorchFile *torch, const PickledString *bytes, uint64_t size,
                                 Error *error) {
  Extent *outer = bytes->extent;
  File *file = outer->compression ? inflate(torch, outer, error) : outer->file;
  if (!file) return NULL;
  Extent extent = {.file = file,
                   .offset = bytes->offset + (outer->compression ? 0 : outer->offset),
                   .size = size,
                   .stored_size = bytes->text.size,
                   .compression = COMPRESSION_LATIN1};
  return checkpoint_add_extent(torch->checkpoint, extent, error);
}

// Such a string is in the file only with escapes, so it is kept in memory. It remembers where, so
// that one which is shared is copied once.
static bool keep_in_memory(TorchFile *torch, PickledString *bytes, Error *error) {
  Checkpoint *checkpoint = torch->checkpoint;
  Text copy;
  if (!arena_text(&checkpoint->arena, bytes->text, &copy, error)) return false;
  File *file = checkpoint_add_memory(checkpoint, torch->range->file, copy, error);
  bytes->extent = file ? checkpoint_add_extent(checkpoint, whole_file(file), error) : NULL;
  return bytes->extent != NULL;
}

bool torch_locate_bytes(TorchFile *torch, const PickledString *bytes, uint64_t size, Span *span,
                        Error *error) {
  if (!bytes->extent && bytes->text.size && !keep_in_memory(torch, (PickledString *)bytes, error))
    return false;
  uint64_t stored_size = bytes->text.size;
  if (!bytes->is_unicode || stored_size == 0) {
    *span = (Span){bytes->extent ? bytes->extent : torch->range, bytes->offset, stored_size};
    return size == UNKNOWN_SIZE || size == stored_size || wrong_size(size, error);
  }
  if (size == UNKNOWN_SIZE && !count_bytes(bytes, &size, error)) return false;
  // A byte takes one or two. The exact number is checked as they are read.
  if (stored_size < size || divide_up(stored_size, 2) > size) return wrong_size(size, error);
  *span = (Span){add_latin1_extent(torch, bytes, size, error), 0, size};
  return span->extent != NULL;
}
