#include "io/codec.h"

#include <isa-l/igzip_lib.h>
#include <snappy-c.h>

// A table's block ends with a byte that names its compression, which the checksum covers too.
static bool inflate_snappy_block(Text stored, void *out, size_t size) {
  size_t inflated = size;
  return snappy_uncompress(stored.data, stored.size - 1, out, &inflated) == SNAPPY_OK &&
         inflated == size;
}

static void start_deflate(void *state) { isal_inflate_init(state); }

static InflateStatus step_deflate(void *context, Text *input, Room *room) {
  struct inflate_state *state = context;
  state->next_in = (uint8_t *)input->data;
  state->avail_in = (uint32_t)input->size;
  state->next_out = (uint8_t *)room->next;
  state->avail_out = (uint32_t)room->left;
  int status = isal_inflate(state);
  // On corrupt data, ISA-L may count more input than it was given.
  if (status != ISAL_DECOMP_OK || state->avail_in > input->size) return INFLATE_CORRUPT;
  *input = text_from(*input, input->size - state->avail_in);
  *room = (Room){room->next + (room->left - state->avail_out), state->avail_out};
  return state->block_state == ISAL_BLOCK_FINISH ? INFLATE_ENDED : INFLATE_MORE;
}

// The state is the first byte of a character that the input ended inside, or 0.
static void start_latin1(void *state) { *(uint8_t *)state = 0; }

static InflateStatus step_latin1(void *state, Text *input, Room *room) {
  const uint8_t *in = (const uint8_t *)input->data;
  char *out = room->next;
  size_t n_in = min_u64(input->size, room->left), n_out = 0;
  unsigned lead = *(uint8_t *)state, is_corrupt = 0;
  // Without branches, since the bytes of numbers can't be predicted.
  for (size_t i = 0; i < n_in; i++) {
    unsigned byte = in[i];
    unsigned is_lead = byte >= 0xc0, is_continuation = (byte & 0xc0) == 0x80;
    is_corrupt |= (is_continuation != (lead != 0)) | (is_lead & ((byte | 1) != 0xc3));
    out[n_out] = (char)(byte | (lead & 1) << 6);
    n_out += !is_lead;
    lead = byte & -is_lead;
  }
  *(uint8_t *)state = (uint8_t)lead;
  *input = text_from(*input, n_in);
  *room = (Room){out + n_out, room->left - n_out};
  return is_corrupt ? INFLATE_CORRUPT : INFLATE_MORE;
}

static const Codec codecs[] = {
    [COMPRESSION_SNAPPY] = {"Snappy block", .sums_stored_bytes = true,
                            .inflate_whole = inflate_snappy_block},
    [COMPRESSION_DEFLATE] = {"compressed data", .state_bytes = sizeof(struct inflate_state),
                             .start = start_deflate, .step = step_deflate},
    [COMPRESSION_LATIN1] = {"string of bytes", .state_bytes = 1, .has_no_trailer = true,
                            .start = start_latin1, .step = step_latin1},
};

const Codec *codec_of(Compression compression) {
  return compression == COMPRESSION_NONE ? NULL : &codecs[compression];
}
