#include "ops/unpack.h"

#include <assert.h>
#include <stdlib.h>

#include "ops/derived.h"
#include "read/read.h"
#include "read/slabs.h"

enum { MOST_CODES = 512 * KIB, WORD_BITS = 32, MOST_CODES_IN_WORD = 32 };

static const Unpacking *unpacking_of(const Tensor *tensor) { return tensor->derivation->state; }

static size_t codes_in_word(const Tensor *tensor) {
  return input_of(tensor)->dtype->size * 8 / unpacking_of(tensor)->bits;
}

// The codes may start and end inside a word.
static void spread_words(const Tensor *tensor, const char *words, size_t skipped, size_t count,
                         uint8_t *out) {
  const Unpacking *unpacking = unpacking_of(tensor);
  size_t word_size = input_of(tensor)->dtype->size, per_word = codes_in_word(tensor);
  while (count > 0) {
    size_t n_words = skipped ? 0 : count / per_word;
    size_t done = n_words * per_word;
    if (n_words > 0) {
      spread_codes(words, n_words * word_size, unpacking->bits, unpacking->packing, out);
    } else {
      uint8_t codes[MOST_CODES_IN_WORD];
      spread_codes(words, word_size, unpacking->bits, unpacking->packing, codes);
      n_words = 1;
      done = min_u64(count, per_word - skipped);
      memcpy(out, codes + skipped, done);
    }
    words += n_words * word_size;
    out += done;
    count -= done;
    skipped = 0;
  }
}

static bool read_along(const Tensor *tensor, uint64_t first, uint64_t count, void *out,
                       Error *error) {
  const Tensor *input = input_of(tensor);
  size_t per_word = codes_in_word(tensor);
  char *words = allocate((min_u64(count, MOST_CODES) / per_word + 2) * input->dtype->size, error);
  if (!words) return false;
  bool ok = true;
  for (uint64_t done = 0; ok && done < count; done += MOST_CODES) {
    size_t skipped = (first + done) % per_word, step = min_u64(count - done, MOST_CODES);
    size_t n_words = divide_up(skipped + step, per_word);
    ok = tensor_read(input, (first + done) / per_word, n_words, words, error);
    if (ok) spread_words(tensor, words, skipped, step, (uint8_t *)out + done);
  }
  free(words);
  return ok;
}

static bool read_slab_down(const Tensor *tensor, const Box *slab, const Target *target,
                           Error *error) {
  size_t per_word = codes_in_word(tensor), bits = unpacking_of(tensor)->bits;
  size_t skipped = (size_t)slab->start[0] % per_word;
  size_t n_rows = (size_t)slab->size[0], width = (size_t)slab->size[1];
  Box source = *slab;
  source.start[0] /= (int64_t)per_word;
  source.size[0] = (int64_t)divide_up(skipped + n_rows, per_word);
  uint32_t *words = allocate(box_elements(&source) * sizeof *words, error);
  if (!words) return false;
  Target packed;
  target_init_packed(&packed, words, sizeof *words, box_shape(&source), NULL);
  bool ok = tensor_read_into(input_of(tensor), &source, &packed, error);
  for (size_t row = 0; ok && row < n_rows; row++) {
    size_t word_row = (skipped + row) / per_word, shift = (skipped + row) % per_word * bits;
    pick_codes(words + word_row * width, width, shift, bits, (uint8_t *)target->data + row * width);
  }
  free(words);
  return ok;
}

static bool read_down(const Tensor *tensor, const Box *box, const Target *target, Error *error) {
  return read_by_slabs(tensor, box, target, MOST_CODES, read_slab_down, error);
}

static void estimate_along(const Tensor *tensor, Cost *cost) {
  cost->buffer_bytes = min_u64(tensor->elements, MOST_CODES);
}

// A chunk of fewer rows than a word holds would have its words read again.
static void estimate_down(const Tensor *tensor, Cost *cost) {
  estimate_along(tensor, cost);
  uint64_t word_row = codes_in_word(tensor) * (uint64_t)tensor->shape.dims[1];
  cost->chunk = max_u64(cost->chunk, min_u64(word_row, MOST_CODES));
}

Tensor *tensor_unpack(Tensor *words, Unpacking unpacking, Shape shape, Error *error) {
  static const Operation along = {
      .read_box = read_box_by_ranges, .read_range = read_along, .cost = estimate_along};
  static const Operation down = {.read_box = read_down, .cost = estimate_down};
  bool is_down = unpacking.packing == PACKED_DOWN;
  assert(!is_down || words->dtype->bits == WORD_BITS);
  assert(shape_elements(shape) <= words->bytes * (8 / unpacking.bits));
  Derivation derivation = {is_down ? &down : &along, &words, .n_inputs = 1};
  derivation.state = arena_copy(&words->owner->arena, &unpacking, sizeof unpacking, error);
  if (!derivation.state) return NULL;
  return new_unlisted(unpacking.dtype, shape, derivation, error);
}
