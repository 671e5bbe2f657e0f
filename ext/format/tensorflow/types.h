// TensorFlow's dtypes, shapes and slices, to and from ours.
#pragma once

#include "container/message.h"
#include "format/tensorflow/fields.h"
#include "model/format.h"
#include "tensor.pb-c.h"

// What follows a checkpoint's prefix in the names of its files.
#define INDEX_ENDING ".index"
#define META_ENDING ".meta"
#define DATA_STEM_ENDING ".data" // and then a shard's numbers

typedef struct {
  const Dtype *dtype;
  int number;    // in DataType
  uint8_t field; // of TensorProto, for its typed values
  bool in_v1;
} TfType;

// NULL if TensorFlow has no such type.
const TfType *tf_type_of(const Dtype *dtype);
// Whether tf.io.parse_tensor takes the type, in TensorFlow 2.19 as well as in later releases.
bool tf_parses(const Dtype *dtype);
WireType tf_wire_type(const TfType *type);
// A number that we don't know gives "unknown(N)".
const Dtype *tf_dtype(Arena *arena, int number, Error *error);

// An absent shape is a scalar's; with `unknown_rank`, the count is -1.
bool tf_shape(const Tf__TensorShapeProto *proto, Numbers *dims, Error *error);
Tensor *tf_add_tensor(Checkpoint *checkpoint, Text name, int dtype,
                      const Tf__TensorShapeProto *shape, Error *error);
// Sets the piece's place within its tensor.
bool tf_place_piece(Tensor *tensor, Piece *piece, const Tf__TensorSliceProto *slice, Error *error);
// The key under which a table holds that piece.
void tf_slice_key(Buffer *key, Text name, int rank, const Piece *piece);
// The same, in the arena.
bool tf_keep_slice_key(Arena *arena, const Tensor *tensor, const Piece *piece, Text *key,
                       Error *error);

// These make messages for packing. All that they point to is in the arena.
Tf__TensorShapeProto *tf_shape_message(Arena *arena, Shape shape, Error *error);
Tf__TensorSliceProto *tf_slice_message(Arena *arena, int rank, const Piece *piece, Error *error);

// These add a member to the object: under `key`, or else "versions", "dtype" or "shape".
bool tf_put_text(Json *object, const char *key, ProtobufCBinaryData text, Error *error);
bool tf_put_versions(Json *object, const Tf__VersionDef *versions, Error *error);
bool tf_put_dtype(Json *object, int number, Arena *arena, Error *error);
bool tf_put_shape(Json *object, const Tf__TensorShapeProto *shape, Error *error);
