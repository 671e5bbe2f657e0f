// Strings:  a varint length for each, a masked CRC of the lengths, then all the bytes.
// Variants: for each, a varint length, a message, and the masked CRC of all so far.
//
// In both, the CRC takes the lengths at a fixed width, and not as they are stored.
#include "format/tensorflow/v2.h"
#include "read/content.h"

// A string's length enters the checksum as a u32, or as a u64 if it must.
static uint32_t sum_length(uint32_t sum, uint64_t length, bool is_big_endian) {
  size_t width = length > UINT32_MAX ? 8 : 4;
  if (is_big_endian) length = load_be(&length, width);
  return checksum_extend(CHECKSUM_CRC32C, sum, &length, width);
}

static bool bad_sum(const Piece *piece, const char *what, Error *error) {
  error_set(error, FAULT_CHECKSUM, "checksum mismatch in %s at offset %" PRIu64, what,
            piece->extent->offset);
  return fail_within(error, "%s", file_label(piece->extent->file));
}

// Damaged lengths lead outside the tensor before any checksum can be reached.
static bool bad_lengths(const Piece *piece, const char *what, Error *error) {
  bool is_overrun = error->fault == FAULT_TRUNCATED || error->fault == FAULT_MALFORMED;
  return is_overrun ? bad_sum(piece, what, error) : false;
}

// Works out what the CRC of the bytes as stored must be, so that they can be read like any others.
bool bundle_locate_strings(Tensor *tensor, Piece *piece, Error *error) {
  static const char what[] = "the lengths of the strings";
  uint64_t count = shape_elements(piece_shape(tensor, piece));
  if (count == 0 && piece->size == 0) return true;
  bool is_big_endian = piece->encoding.is_big_endian;
  Stream stream;
  stream_init(&stream, piece->extent, 0, piece->size);
  uint32_t as_fixed = 0, as_varints = 0;
  for (uint64_t i = 0; i < count; i++) {
    uint64_t length;
    if (!stream_varint(&stream, &length, error)) return bad_lengths(piece, what, error);
    as_fixed = sum_length(as_fixed, length, is_big_endian);
    uint8_t varint[MAX_VARINT_BYTES];
    size_t varint_size = varint_encode(length, varint);
    as_varints = checksum_extend(CHECKSUM_CRC32C, as_varints, varint, varint_size);
  }
  uint64_t bytes_after_lengths = stream_left(&stream);
  uint64_t stored;
  if (!stream_le(&stream, BUNDLE_SUM_BYTES, &stored, error)) return bad_lengths(piece, what, error);
  if (is_big_endian) stored = load_be(&stored, BUNDLE_SUM_BYTES);
  if (!checksums_agree(crc_mask(as_fixed), stored)) return bad_sum(piece, what, error);

  // A CRC is linear, so the one form of the lengths can be swapped for the other in the whole's.
  piece->extent->checksum = CHECKSUM_CRC32C;
  piece->extent->expected = checksum_join(CHECKSUM_CRC32C, as_fixed ^ as_varints,
                                          crc_unmask(piece->crc), bytes_after_lengths);
  return true;
}

static bool sum_sink(void *sum, const void *bytes, size_t size, Error *error) {
  (void)error;
  *(uint32_t *)sum = checksum_extend(CHECKSUM_CRC32C, *(uint32_t *)sum, bytes, size);
  return true;
}

static bool sum_variant(Stream *stream, uint32_t *sum, Error *error) {
  uint64_t length;
  if (!stream_varint(stream, &length, error)) return false;
  *sum = checksum_extend(CHECKSUM_CRC32C, *sum, &length, sizeof length);
  if (!stream_pour(stream, length, sum_sink, sum, error)) return false;
  return stream_pour(stream, BUNDLE_SUM_BYTES, sum_sink, sum, error);
}

bool bundle_locate_variants(Tensor *tensor, Piece *piece, Error *error) {
  static const char what[] = "the variants";
  Stream stream;
  stream_init(&stream, piece->extent, 0, piece->size);
  uint32_t sum = 0;
  uint64_t count = shape_elements(piece_shape(tensor, piece));
  for (uint64_t i = 0; i < count; i++)
    if (!sum_variant(&stream, &sum, error)) return bad_lengths(piece, what, error);
  if (checksums_agree(crc_mask(sum), piece->crc) && stream_left(&stream) == 0) return true;
  return bad_sum(piece, what, error);
}

typedef struct {
  Sink *sink;
  void *context;
  uint32_t sum;
} Framer;

static bool frame_length(void *context, uint64_t length, Error *error) {
  Framer *framer = context;
  uint8_t varint[MAX_VARINT_BYTES];
  framer->sum = sum_length(framer->sum, length, false);
  return framer->sink(framer->context, varint, varint_encode(length, varint), error);
}

static bool frame_bytes(void *context, const void *bytes, size_t size, Error *error) {
  Framer *framer = context;
  framer->sum = checksum_extend(CHECKSUM_CRC32C, framer->sum, bytes, size);
  return framer->sink(framer->context, bytes, size, error);
}

bool bundle_frame_strings(Tensor *tensor, Sink *sink, void *context, uint32_t *sum, Error *error) {
  Framer framer = {.sink = sink, .context = context};
  StringVisitor lengths = {.length = frame_length, .context = &framer};
  if (!tensor_each_string(tensor, 0, tensor->elements, lengths, error)) return false;
  uint32_t masked = crc_mask(framer.sum);
  if (!frame_bytes(&framer, &masked, sizeof masked, error)) return false;
  StringVisitor bytes = {.bytes = frame_bytes, .context = &framer};
  if (!tensor_each_string(tensor, 0, tensor->elements, bytes, error)) return false;
  *sum = framer.sum;
  return true;
}
