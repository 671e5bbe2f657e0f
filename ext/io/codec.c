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
  *input = text_from(*input, input->size - state->avail_in);
  *room = (Room){room->next + (room->left - state->avail_out), state->avail_out};
  if (status != ISAL_DECOMP_OK) return INFLATE_CORRUPT;
  return state->block_state == ISAL_BLOCK_FINISH ? INFLATE_ENDED : INFLATE_MORE;
}

static const Codec codecs[] = {
    [COMPRESSION_SNAPPY] = {"Snappy block", .sums_stored_bytes = true,
                            .inflate_whole = inflate_snappy_block},
    [COMPRESSION_DEFLATE] = {"compressed data", .state_bytes = sizeof(struct inflate_state),
                             .start = start_deflate, .step = step_deflate},
};

const Codec *codec_of(Compression compression) {
  return compression == COMPRESSION_NONE ? NULL : &codecs[compression];
}
