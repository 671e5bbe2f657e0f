// The tables of TFLite's schema, as far as they describe tensors. For one thread at a time.
#pragma once

#include "container/flatbuffer.h"
#include "model/dtype.h"
#include "model/shape.h"

// The numbers of fields.
enum {
  MODEL_VERSION = 0,
  MODEL_OPERATOR_CODES = 1,
  MODEL_SUBGRAPHS = 2,
  MODEL_DESCRIPTION = 3,
  MODEL_BUFFERS = 4,
  MODEL_METADATA = 6,
  MODEL_SIGNATURES = 7,
};
enum { SUBGRAPH_TENSORS = 0, SUBGRAPH_OPERATORS = 3 };
enum {
  TFLITE_SHAPE = 0,
  TFLITE_TYPE = 1,
  TFLITE_BUFFER = 2,
  TFLITE_NAME = 3,
  TFLITE_QUANTIZATION = 4,
  TFLITE_SPARSITY = 6,
  TFLITE_SHAPE_SIGNATURE = 7,
  TFLITE_EXTERNAL_BUFFER = 10,
};

typedef struct {
  Flatbuffer flat;
  FlatTable root;
  FlatVector subgraphs, buffers;
} TfliteModel;

// Call flat_close on its `flat`, whether this succeeds or not.
bool tflite_open(TfliteModel *model, Extent *range, Error *error);
bool tflite_subgraph_tensors(TfliteModel *model, uint64_t index, FlatVector *tensors, Error *error);
// Where the bytes of a buffer are, in the file. If they follow the tables, they may be cut off.
bool tflite_buffer(TfliteModel *model, uint64_t index, Extent *bytes, Error *error);

// Of a tensor's table.
bool tflite_tensor_bytes(TfliteModel *model, FlatTable tensor, Extent *bytes, Error *error);
bool tflite_dims(TfliteModel *model, FlatTable tensor, unsigned field, Numbers *dims, Error *error);
// As it is stored, whether it has a scale or not.
const Dtype *tflite_dtype(TfliteModel *model, FlatTable tensor, Arena *arena, Error *error);

// Narrow integers share bytes, with no padding between rows.
static inline bool tflite_is_packed(const Dtype *dtype) {
  return dtype_is_integer(dtype) && dtype->kind != KIND_BOOL && dtype->bits < 8;
}
