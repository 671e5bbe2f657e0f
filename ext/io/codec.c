#include "io/codec.h"

#include <isa-l/igzip_lib.h>
#include <snappy-c.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/bounds.h"

// A table's block ends with a byte that names its compression, which the checksum covers too.
static bool inflate_snappy_block(Text stored, void *out, size_t size) {
  size_t inflated = size;
  return snappy_uncompress(stored.data, stored.size - 1, out, &inflated) == SNAPPY_OK &&
         inflated == size;
}

static void start_deflate(void *state) { isal_inflate_init(state); }

static void start_gzip(void *context) {
  struct inflate_state *state = context;
  isal_inflate_init(state);
  state->crc_flag = ISAL_GZIP;
}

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

// The decoder lives only from a frame's first byte to its last, since its window is large.
typedef struct {
  ZSTD_DCtx *decoder;
  bool has_ended;
} ZstdState;

static void reset_zstd(void *context) {
  ZstdState *state = context;
  ZSTD_freeDCtx(state->decoder);
  *state = (ZstdState){0};
}

static InflateStatus zstd_failure(size_t result) {
  switch (ZSTD_getErrorCode(result)) {
  case ZSTD_error_memory_allocation: return INFLATE_NO_MEMORY;
  case ZSTD_error_frameParameter_windowTooLarge: return INFLATE_TOO_WIDE;
  default: return INFLATE_CORRUPT;
  }
}

static InflateStatus step_zstd(void *context, Text *input, Room *room) {
  ZstdState *state = context;
  if (state->has_ended) return INFLATE_ENDED;
  if (!state->decoder) {
    state->decoder = ZSTD_createDCtx();
    if (!state->decoder) return INFLATE_NO_MEMORY;
    ZSTD_DCtx_setParameter(state->decoder, ZSTD_d_windowLogMax, MAX_ZSTD_WINDOW_LOG);
  }
  ZSTD_inBuffer in = {input->data, input->size, 0};
  ZSTD_outBuffer out = {room->next, room->left, 0};
  size_t result = ZSTD_decompressStream(state->decoder, &out, &in);
  if (ZSTD_isError(result)) return zstd_failure(result);
  *input = text_from(*input, in.pos);
  *room = (Room){room->next + out.pos, room->left - out.pos};
  if (result > 0) return INFLATE_MORE;
  reset_zstd(state);
  state->has_ended = true;
  return INFLATE_ENDED;
}

static const Codec codecs[] = {
    [COMPRESSION_SNAPPY] = {"Snappy block", .sums_stored_bytes = true,
                            .inflate_whole = inflate_snappy_block},
    [COMPRESSION_DEFLATE] = {"compressed data", .state_bytes = sizeof(struct inflate_state),
                             .start = start_deflate, .step = step_deflate},
    [COMPRESSION_LATIN1] = {"string of bytes", .state_bytes = 1, .has_no_trailer = true,
                            .start = start_latin1, .step = step_latin1},
    [COMPRESSION_FILTERS] = {"chunk", .is_filters = true},
    [COMPRESSION_GZIP] = {"gzip data", .state_bytes = sizeof(struct inflate_state),
                          .has_end_mark = true, .start = start_gzip, .step = step_deflate},
    [COMPRESSION_ZSTD] = {"zstd frame", .state_bytes = sizeof(ZstdState), .has_no_trailer = true,
                          .has_end_mark = true, .start = reset_zstd, .step = step_zstd,
                          .stop = reset_zstd, .window_bytes = 2 * MIB},
};

const Codec *codec_of(Compression compression) {
  return compression == COMPRESSION_NONE ? NULL : &codecs[compression];
}
