#include "container/hdf5/lookup3.h"

enum { N_WORDS = 3, BLOCK_BYTES = N_WORDS * sizeof(uint32_t) };

static uint32_t rotate(uint32_t word, unsigned bits) { return word << bits | word >> (32 - bits); }

// A short block is padded with zeros.
static void absorb(uint32_t *state, Text block) {
  uint32_t words[N_WORDS] = {0};
  memcpy(words, block.data, block.size);
  for (size_t i = 0; i < N_WORDS; i++) state[i] += words[i];
}

static void mix(uint32_t *state) {
  static const unsigned rotations[] = {4, 6, 8, 16, 19, 4};
  for (size_t i = 0; i < COUNT(rotations); i++) {
    uint32_t *changed = &state[i % N_WORDS], *before = &state[(i + 2) % N_WORDS];
    *changed = (*changed - *before) ^ rotate(*before, rotations[i]);
    *before += state[(i + 1) % N_WORDS];
  }
}

static uint32_t finish(uint32_t *state) {
  static const unsigned rotations[] = {14, 11, 25, 16, 4, 14, 24};
  for (size_t i = 0; i < COUNT(rotations); i++) {
    uint32_t *changed = &state[(i + 2) % N_WORDS], before = state[(i + 1) % N_WORDS];
    *changed = (*changed ^ before) - rotate(before, rotations[i]);
  }
  return state[2];
}

uint32_t lookup3(Text bytes) {
  uint32_t start = 0xdeadbeef + (uint32_t)bytes.size;
  uint32_t state[N_WORDS] = {start, start, start};
  if (bytes.size == 0) return start;
  for (; bytes.size > BLOCK_BYTES; bytes = text_from(bytes, BLOCK_BYTES)) {
    absorb(state, text_head(bytes, BLOCK_BYTES));
    mix(state);
  }
  absorb(state, bytes);
  return finish(state);
}
