// ONNX's tensors, whose values are in a field of their message or in a file beside the model.
#pragma once

#include "format/proto_values.h"
#include "onnx.pb-c.h"

// The fields of ONNX's TensorProto.
enum {
  ONNX_DIMS = 1,
  ONNX_DATA_TYPE = 2,
  ONNX_SEGMENT = 3,
  ONNX_FLOAT_DATA = 4,
  ONNX_INT32_DATA = 5,
  ONNX_STRING_DATA = 6,
  ONNX_INT64_DATA = 7,
  ONNX_NAME = 8,
  ONNX_RAW_DATA = 9,
  ONNX_DOUBLE_DATA = 10,
  ONNX_UINT64_DATA = 11,
  ONNX_LAST_TENSOR_FIELD = 16,
};

// For a LeftInFile list: the fields that hold values.
#define ONNX_TENSOR_VALUES \
  { \
    &onnx__tensor_proto__descriptor, \
        FIELDS(ONNX_FLOAT_DATA, ONNX_INT64_DATA) | FIELDS(ONNX_RAW_DATA, ONNX_UINT64_DATA) \
  }

typedef struct {
  Checkpoint *checkpoint;
  Extent *range; // all of the model
  Arena scratch;
  NameIndex locations; // of external data, to places in the checkpoint's files
  // In place of the model's tensors, the floats and tensors that are its operators' settings.
  bool takes_settings;
} OnnxFile;

bool onnx_add_tensor(OnnxFile *onnx, Text name, const Onnx__TensorProto *proto, Error *error);
bool onnx_add_sparse(OnnxFile *onnx, Text name, const Onnx__SparseTensorProto *proto, Error *error);
// The field that holds the values of that DataType, if they are not raw.
uint32_t onnx_typed_field(int type);
