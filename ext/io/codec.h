// The kinds of compression. A new one is a name here, and a line in codec.c's table.
#pragma once

#include "base/text.h"

typedef enum {
  COMPRESSION_NONE,
  COMPRESSION_SNAPPY,
  COMPRESSION_DEFLATE,
  COMPRESSION_LATIN1,  // UTF-8 in which each character stands for a byte, as in a pickle
  COMPRESSION_ZSTD,    // one frame
  COMPRESSION_GZIP,    // one member
  COMPRESSION_FILTERS, // those of an HDF5 chunk, which its extent names
} Compression;

enum { DEFLATE_BEST_RATIO = 1032 };

typedef enum {
  INFLATE_MORE,
  INFLATE_ENDED,
  INFLATE_CORRUPT,
  INFLATE_NO_MEMORY,
  INFLATE_TOO_WIDE, // it needs a larger window than we allow
} InflateStatus;

// Room for output, which shrinks from the front as it is filled.
typedef struct {
  char *next;
  size_t left;
} Room;

typedef struct {
  const char *name;
  // An extent's checksum is then of its bytes as they are stored, and not as they are read.
  bool sums_stored_bytes;
  bool has_no_trailer; // so that input which is left after the last byte is an error
  bool has_end_mark;   // which must come right after the last byte
  bool is_filters;     // the run is undone whole, by filters_undo

  // Set if it can only inflate a run whole. False unless it gives exactly `size` bytes.
  bool (*inflate_whole)(Text stored, void *out, size_t size);

  // Otherwise it streams, forwards only, with a state of its own.
  size_t state_bytes;
  void (*start)(void *state);
  // Takes what it can off `input`, and fills what it can of `room`.
  InflateStatus (*step)(void *state, Text *input, Room *room);
  // Set if the state owns memory, about `window_bytes` of it. It then starts as zeros.
  void (*stop)(void *state);
  size_t window_bytes;
} Codec;

// NULL for COMPRESSION_NONE.
const Codec *codec_of(Compression compression);
