// What a zarr array's description says: `.zarray` in version 2, and `zarr.json` in version 3.
#pragma once

#include "base/json.h"
#include "io/codec.h"
#include "model/dtype.h"
#include "model/shape.h"

typedef struct {
  const Dtype *dtype;
  Numbers shape;
  // The first thing in it that we don't read, or NULL. If there is one, the rest may be unset.
  const char *unread;

  Numbers key_shape;   // of what one key holds: a chunk, or a shard of several
  Numbers chunk_shape; // it divides `key_shape`
  bool has_key_prefix; // "c/0/1", where others have "0.1"
  char separator;
  Compression compression;
  bool is_big_endian;
  bool fills_with_zeros;

  bool is_sharded;
  bool has_leading_index, has_index_crc;
} ZarrSpec;

// The arena is for the name of an unknown dtype.
bool zarr2_parse(const Json *description, Arena *arena, ZarrSpec *spec, Error *error);
bool zarr3_parse(const Json *description, Arena *arena, ZarrSpec *spec, Error *error);
