// TensorFlow's V2 tensor bundle: PREFIX.index, a sorted table, and PREFIX.data-NNNNN-of-NNNNN.
#pragma once

#include "checkpoint.pb-c.h"
#include "format/tensorflow/types.h"

extern const Format tf_v2_format;
extern const Writer tf_v2_writer;

typedef struct {
  Text prefix;
  bool is_big_endian;
  Tf__VersionDef versions;
} Bundle;

// Adds the tensors that `index` lists.
bool bundle_open(Checkpoint *checkpoint, File *index, Bundle *bundle, Error *error);
// Takes ".index", ".meta" or a data shard's suffix off the path; false if it has none of them.
bool bundle_drop_ending(Text *path);

// How strings and variants are framed and checksummed.
enum { BUNDLE_SUM_BYTES = 4 };
bool bundle_locate_strings(Tensor *tensor, Piece *piece, Error *error);
bool bundle_locate_variants(Tensor *tensor, Piece *piece, Error *error);
// Gives the sink the strings as a bundle holds them, and sets their entry's checksum, unmasked.
bool bundle_frame_strings(Tensor *tensor, Sink *sink, void *context, uint32_t *sum, Error *error);
