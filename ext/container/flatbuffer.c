//   offset:  u32, forwards from where it is stored. The file starts with that of the root table
//   table:   i32 (back to its vtable), then its fields
//   vtable:  u16 its own size, u16 the table's size, u16 for each field: where in the table, or 0
//   vector:  u32 count, then the items. A string is a vector of bytes
#include "container/flatbuffer.h"

#include <stdlib.h>

#include "base/bounds.h"
#include "container/range.h"

enum { OFFSET_BYTES = 4, FIELD_BYTES = 2, VTABLE_HEAD_BYTES = 4 };
enum { PAGE_BYTES = 1024, N_PAGES = 127 };

struct FlatPage {
  uint64_t number; // counted from 1
  char bytes[PAGE_BYTES];
};

static bool check_within(const Flatbuffer *flat, uint64_t at, uint64_t size, Error *error) {
  return range_fits(at, size, flat->extent->size) ||
         fail_truncated(error, at + size, flat->extent->size);
}

static const char *load_page(Flatbuffer *flat, uint64_t index, Error *error) {
  struct FlatPage *page = &flat->pages[index % N_PAGES];
  if (page->number == index + 1) return page->bytes;
  uint64_t start = index * PAGE_BYTES, size = min_u64(PAGE_BYTES, flat->extent->size - start);
  page->number = 0;
  if (!range_read(flat->extent, start, size, page->bytes, error)) return NULL;
  page->number = index + 1;
  return page->bytes;
}

static bool read_bytes(Flatbuffer *flat, uint64_t at, uint64_t size, void *out, Error *error) {
  if (!check_within(flat, at, size, error)) return false;
  if (size > flat->allowance)
    return fail(error, FAULT_LIMIT,
                "reading its tables passes the limit of %d times its size, or 256 MiB",
                MAX_FLATBUFFER_REREADS);
  flat->allowance -= size;
  for (uint64_t done = 0, step; done < size; done += step) {
    uint64_t in_page = (at + done) % PAGE_BYTES;
    const char *page = load_page(flat, (at + done) / PAGE_BYTES, error);
    if (!page) return false;
    step = min_u64(size - done, PAGE_BYTES - in_page);
    memcpy((char *)out + done, page + in_page, step);
  }
  return true;
}

static bool read_number(Flatbuffer *flat, uint64_t at, size_t width, uint64_t *number,
                        Error *error) {
  *number = 0;
  return read_bytes(flat, at, width, number, error);
}

static bool follow(Flatbuffer *flat, uint64_t at, uint64_t *target, Error *error) {
  uint64_t offset;
  if (!read_number(flat, at, OFFSET_BYTES, &offset, error)) return false;
  *target = at + offset;
  return offset >= OFFSET_BYTES ||
         malformed(error, "the link at offset %" PRIu64 " leads nowhere", at);
}

static bool follow_to_table(Flatbuffer *flat, uint64_t at, FlatTable *table, Error *error) {
  uint64_t start, back, vtable_size, size;
  if (!follow(flat, at, &start, error)) return false;
  if (!read_number(flat, start, OFFSET_BYTES, &back, error)) return false;
  int64_t signed_vtable = (int64_t)start - sign_extend(back, 8 * OFFSET_BYTES);
  if (signed_vtable < 0)
    return malformed(error, "the table at offset %" PRIu64 " has no list of fields", start);
  uint64_t vtable = (uint64_t)signed_vtable;
  if (!read_number(flat, vtable, FIELD_BYTES, &vtable_size, error)) return false;
  if (vtable_size < VTABLE_HEAD_BYTES || vtable_size % FIELD_BYTES)
    return malformed(error, "the table at offset %" PRIu64 " has no list of fields", start);
  if (!read_number(flat, vtable + FIELD_BYTES, FIELD_BYTES, &size, error)) return false;
  if (!check_within(flat, start, size, error)) return false;
  *table = (FlatTable){.start = start,
                       .fields = vtable + VTABLE_HEAD_BYTES,
                       .n_fields = (vtable_size - VTABLE_HEAD_BYTES) / FIELD_BYTES};
  return true;
}

bool flat_open(Flatbuffer *flat, Extent *extent, FlatTable *root, Error *error) {
  uint64_t allowance = multiply_capped(extent->size, MAX_FLATBUFFER_REREADS);
  *flat = (Flatbuffer){.extent = extent, .allowance = min_u64(allowance, MAX_HEADER_BYTES)};
  flat->pages = allocate(N_PAGES * sizeof *flat->pages, error);
  if (!flat->pages) return false;
  for (size_t i = 0; i < N_PAGES; i++) flat->pages[i].number = 0;
  return follow_to_table(flat, 0, root, error);
}

void flat_close(Flatbuffer *flat) {
  free(flat->pages);
  flat->pages = NULL;
}

// `*at` is 0 if it is absent.
static bool find_field(Flatbuffer *flat, FlatTable table, unsigned field, uint64_t *at,
                       Error *error) {
  *at = 0;
  if (field >= table.n_fields) return true;
  if (!read_number(flat, table.fields + (uint64_t)field * FIELD_BYTES, FIELD_BYTES, at, error))
    return false;
  if (*at) *at += table.start;
  return true;
}

bool flat_number(Flatbuffer *flat, FlatTable table, unsigned field, size_t width, uint64_t *number,
                 Error *error) {
  uint64_t at;
  *number = 0;
  if (!find_field(flat, table, field, &at, error)) return false;
  return at == 0 || read_number(flat, at, width, number, error);
}

bool flat_table(Flatbuffer *flat, FlatTable table, unsigned field, FlatTable *child, Error *error) {
  uint64_t at;
  *child = (FlatTable){0};
  if (!find_field(flat, table, field, &at, error)) return false;
  return at == 0 || follow_to_table(flat, at, child, error);
}

bool flat_vector(Flatbuffer *flat, FlatTable table, unsigned field, size_t width,
                 FlatVector *vector, Error *error) {
  uint64_t at, start;
  *vector = (FlatVector){0};
  if (!find_field(flat, table, field, &at, error)) return false;
  if (at == 0) return true;
  if (!follow(flat, at, &start, error)) return false;
  if (!read_number(flat, start, OFFSET_BYTES, &vector->count, error)) return false;
  vector->start = start + OFFSET_BYTES;
  return check_within(flat, vector->start, vector->count * width, error);
}

bool flat_tables(Flatbuffer *flat, FlatTable table, unsigned field, FlatVector *vector,
                 Error *error) {
  return flat_vector(flat, table, field, OFFSET_BYTES, vector, error);
}

bool flat_string(Flatbuffer *flat, FlatTable table, unsigned field, Buffer *text, Error *error) {
  FlatVector bytes;
  text->size = 0;
  if (!flat_vector(flat, table, field, 1, &bytes, error)) return false;
  if (bytes.count == 0) return true;
  if (bytes.count > MAX_NAME_BYTES)
    return fail(error, FAULT_LIMIT, "a name is longer than the limit of 64 KiB");
  void *space = buffer_extend(text, bytes.count);
  return space ? read_bytes(flat, bytes.start, bytes.count, space, error) : fail_memory(error);
}

static bool check_index(FlatVector vector, uint64_t index, Error *error) {
  return index < vector.count ||
         malformed(error, "it refers to item %" PRIu64 " of a list of %" PRIu64, index,
                   vector.count);
}

bool flat_number_at(Flatbuffer *flat, FlatVector vector, uint64_t index, size_t width,
                    uint64_t *number, Error *error) {
  return check_index(vector, index, error) &&
         read_number(flat, vector.start + index * width, width, number, error);
}

bool flat_table_at(Flatbuffer *flat, FlatVector vector, uint64_t index, FlatTable *table,
                   Error *error) {
  return check_index(vector, index, error) &&
         follow_to_table(flat, vector.start + index * OFFSET_BYTES, table, error);
}
