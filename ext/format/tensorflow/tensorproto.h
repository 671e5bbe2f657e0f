// TensorFlow's TensorProto, alone or inside another message.
#pragma once

#include "format/tensorflow/types.h"

// For a LeftInFile list: the fields that hold values.
#define TENSOR_PROTO_VALUES \
  { &tf__tensor_proto__descriptor, FIELDS(TENSOR_CONTENT, TENSOR_LAST_FIELD) }

// `proto` was read from `extent`, without its values.
Tensor *tensorproto_add(Checkpoint *checkpoint, Text name, const Tf__TensorProto *proto,
                        Extent *extent, Error *error);
// Given a piece that spans a TensorProto, takes its values from the typed field.
bool tensorproto_use_typed_field(const Tensor *tensor, Piece *piece, Error *error);
// What comes before the `data` of a tensor of that size, to make it a TensorProto.
bool tensorproto_add_head(Buffer *out, const Tensor *tensor, uint64_t size, Error *error);
