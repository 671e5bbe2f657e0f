#include "container/range.h"

bool range_accept(Extent *range, Error *error) {
  if (range->compression != COMPRESSION_NONE)
    return fail(error, FAULT_UNSUPPORTED, "it is compressed inside another file; unpack it");
  return range->checksum == CHECKSUM_NONE || extent_verify(range, error);
}

Text range_path(const Extent *range) {
  bool is_whole_file = range->offset == 0 && range->size == range->file->size;
  return text_of(is_whole_file ? range->file->path : NULL);
}

bool range_confines(const Extent *range, uint64_t offset, uint64_t size, Error *error) {
  bool ends_with_file = range->offset + range->size == range->file->size;
  if (ends_with_file || range_fits(offset, size, range->size)) return true;
  return fail_truncated(error, add_capped(offset, size), range->size);
}

bool range_holds(const Extent *range, uint64_t offset, uint64_t size, Error *error) {
  return range_confines(range, offset, size, error) &&
         file_holds(range->file, add_capped(range->offset, offset), size, error);
}

bool range_read(const Extent *range, uint64_t offset, size_t size, void *out, Error *error) {
  return range_confines(range, offset, size, error) &&
         file_read(range->file, add_capped(range->offset, offset), size, out, error);
}

bool range_read_head(const Extent *range, RangeHead *head, Error *error) {
  head->text = (Text){head->bytes, min_u64(range->size, sizeof head->bytes)};
  if (!range_read(range, 0, head->text.size, head->bytes, error)) return false;
  if (range->size == 0)
    error_set(error, FAULT_TRUNCATED, "it is empty: 0 bytes");
  else if (refuse_placeholder(head->text, error))
    return true;
  return fail_within(error, "%s", file_label(range->file));
}
