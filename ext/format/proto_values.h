// Finding a tensor's values inside a protobuf message, as both TensorFlow and ONNX lay them out.
#pragma once

#include "container/message.h"
#include "model/format.h"

// The last payload of a field, and how often the field occurs.
typedef struct {
  uint64_t count, offset, size;
  bool is_payload;
} FieldUse;

// The piece must span the message.
bool piece_find_field(const Piece *piece, uint32_t number, FieldUse *use, Error *error);
// Narrows the piece to that payload, which holds raw elements.
void piece_use_payload(Piece *piece, const FieldUse *use);
// Takes the values from a repeated field. One packed run of floats is raw elements too.
bool piece_use_field(Piece *piece, uint32_t number, WireType type, Error *error);
// Gives the tensor one piece, which is the message whose `span` this is.
Piece *tensor_add_message(Tensor *tensor, Extent *extent, const uint64_t *span, size_t n_span,
                          Error *error);

// The file's bytes or, if it is that type in the text format, their binary form.
Extent *protobuf_extent(Checkpoint *checkpoint, File *file, const ProtobufCMessageDescriptor *type,
                        Error *error);
