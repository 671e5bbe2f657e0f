// ONNX's tensors, whose values are in a field of their message or in a file beside the model.
#pragma once

#include "format/proto_values.h"
#include "onnx.pb-c.h"

// For a LeftInFile list: the fields that hold values.
#define ONNX_TENSOR_VALUES \
  { &onnx__tensor_proto__descriptor, (FIELD(12) - FIELD(4)) & ~FIELD(8) }

typedef struct {
  Checkpoint *checkpoint;
  Extent *extent; // all of the model's file
  Arena scratch;
  NameIndex locations; // of external data, to places in the checkpoint's files
} OnnxFile;

bool onnx_add_tensor(OnnxFile *onnx, Text name, const Onnx__TensorProto *proto, Error *error);
bool onnx_add_sparse(OnnxFile *onnx, Text name, const Onnx__SparseTensorProto *proto, Error *error);
// Adds the value that an attribute of a Constant node gives, if it gives one.
bool onnx_add_constant(OnnxFile *onnx, Text name, const Onnx__AttributeProto *attribute,
                       Error *error);
