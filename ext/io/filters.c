#include "io/filters.h"

#include <isa-l/igzip_lib.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/checksum.h"

enum { MOST_FILTERS = 4, FILTER_BITS = 2, SUM_BYTES = 4 };

static Filter filter_at(Filters filters, unsigned place) {
  return (Filter)(filters.steps >> FILTER_BITS * place & 3);
}

// Among the first `end` of them.
static unsigned count_of(Filters filters, Filter filter, unsigned end) {
  unsigned count = 0;
  for (unsigned place = 0; place < end; place++) count += filter_at(filters, place) == filter;
  return count;
}

static unsigned count_all(Filters filters) {
  return MOST_FILTERS - count_of(filters, FILTER_NONE, MOST_FILTERS);
}

bool filters_add(Filters *filters, Filter filter) {
  unsigned count = count_all(*filters);
  if (filter == FILTER_NONE || count == MOST_FILTERS) return false;
  if (filter == FILTER_ZLIB && count_of(*filters, FILTER_ZLIB, count)) return false;
  filters->steps |= (uint8_t)(filter << FILTER_BITS * count);
  return true;
}

Filters filters_without(Filters filters, uint64_t mask) {
  Filters kept = {.element_size = filters.element_size};
  for (unsigned place = 0; place < MOST_FILTERS; place++)
    if (!(mask >> place & 1)) filters_add(&kept, filter_at(filters, place));
  return kept;
}

// Modulo 65535, but only a sum of zeros is 0.
static uint64_t fold(uint64_t sum) { return sum ? (sum - 1) % UINT16_MAX + 1 : 0; }

// Of big-endian words. An odd byte at the end is the high half of one.
static uint32_t fletcher32(Text bytes) {
  enum { WORDS_BEFORE_OVERFLOW = 1 << 20 };
  uint64_t low = 0, high = 0;
  while (bytes.size >= 2) {
    size_t n_words = min_u64(bytes.size / 2, WORDS_BEFORE_OVERFLOW);
    for (size_t i = 0; i < n_words; i++) {
      low += load_be(bytes.data + 2 * i, 2);
      high += low;
    }
    low = fold(low);
    high = fold(high);
    bytes = text_from(bytes, 2 * n_words);
  }
  if (bytes.size) {
    low += load_le(bytes.data, 1) << 8;
    high += low;
  }
  return (uint32_t)(fold(high) << 16 | fold(low));
}

static bool wrong_size(Error *error) { return malformed(error, "it has the wrong size"); }

static bool take_off_sum(Text *bytes, Error *error) {
  if (bytes->size < SUM_BYTES) return wrong_size(error);
  bytes->size -= SUM_BYTES;
  return checksums_agree(fletcher32(*bytes), load_le(bytes->data + bytes->size, SUM_BYTES)) ||
         fail(error, FAULT_CHECKSUM, "checksum mismatch");
}

static bool inflate_zlib(Text stored, char *out, size_t size, Error *error) {
  struct inflate_state *state = allocate(sizeof *state, error);
  if (!state) return false;
  isal_inflate_init(state);
  state->crc_flag = ISAL_ZLIB;
  state->next_in = (uint8_t *)stored.data;
  state->avail_in = (uint32_t)stored.size;
  state->next_out = (uint8_t *)out;
  state->avail_out = (uint32_t)size;
  int status = isal_inflate(state);
  bool is_whole = state->block_state == ISAL_BLOCK_FINISH && state->avail_out == 0;
  free(state);
  if (status == ISAL_INCORRECT_CHECKSUM) return fail(error, FAULT_CHECKSUM, "checksum mismatch");
  return (status == ISAL_DECOMP_OK && is_whole) ||
         malformed(error, "its compressed data is corrupt, or has the wrong size");
}

static inline void interleave(const char *restrict planes, size_t count, size_t width,
                              char *restrict out) {
  for (size_t i = 0; i < count; i++)
    for (size_t byte = 0; byte < width; byte++) out[i * width + byte] = planes[byte * count + i];
}

// Shuffled bytes are every element's first, then every second, and so on, and last any odd ones.
static void unshuffle(Text bytes, size_t width, char *out) {
  size_t count = bytes.size / width;
  // With a constant width, the loop is vectorized.
  switch (width) {
  case 2: interleave(bytes.data, count, 2, out); break;
  case 4: interleave(bytes.data, count, 4, out); break;
  case 8: interleave(bytes.data, count, 8, out); break;
  default: interleave(bytes.data, count, width, out);
  }
  memcpy(out + count * width, bytes.data + count * width, bytes.size % width);
}

// The first filter to be applied is undone straight into `out`, and any other into `*buffer`.
static bool undo(Filters filters, unsigned place, Text *bytes, Text out, char **buffer,
                 Error *error) {
  Filter filter = filter_at(filters, place);
  if (filter == FILTER_FLETCHER32) return take_off_sum(bytes, error);
  size_t size = bytes->size;
  if (filter == FILTER_ZLIB)
    size = out.size + (size_t)SUM_BYTES * count_of(filters, FILTER_FLETCHER32, place);
  char *target = (char *)out.data;
  if (place > 0) {
    *buffer = allocate(size + 1, error);
    if (!*buffer) return false;
    target = *buffer;
  } else if (size != out.size) {
    return wrong_size(error);
  }
  Text input = *bytes;
  *bytes = (Text){target, size};
  if (filter == FILTER_ZLIB) return inflate_zlib(input, target, size, error);
  unshuffle(input, max_u64(filters.element_size, 1), target);
  return true;
}

bool filters_undo(Filters filters, Text stored, void *out, size_t size, Error *error) {
  char *buffers[MOST_FILTERS] = {0};
  Text bytes = stored;
  bool ok = true;
  for (unsigned place = count_all(filters); ok && place > 0; place--)
    ok = undo(filters, place - 1, &bytes, (Text){out, size}, &buffers[place - 1], error);
  if (ok && bytes.size != size) ok = wrong_size(error);
  if (ok && bytes.data != out) memcpy(out, bytes.data, size);
  for (size_t i = 0; i < MOST_FILTERS; i++) free(buffers[i]);
  return ok;
}
