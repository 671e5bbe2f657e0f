#include "format/tflite/schema.h"

#include "container/range.h"

enum { BUFFER_DATA = 0, BUFFER_OFFSET = 1, BUFFER_SIZE = 2 };

// The converter writes an offset of 1 until it knows the real one.
enum { FIRST_REAL_OFFSET = 2 };

// By the number of the type in the file.
static const DtypeId types[] = {
    FLOAT32,   FLOAT16, INT32,    UINT8,      INT64,  STRING,        BOOL,        INT16,
    COMPLEX64, INT8,    FLOAT64,  COMPLEX128, UINT64, RESOURCE,      VARIANT,     UINT32,
    UINT16,    INT4,    BFLOAT16, INT2,       UINT4,  FLOAT8_E4M3FN, FLOAT8_E5M2,
};

bool tflite_open(TfliteModel *model, Extent *range, Error *error) {
  Flatbuffer *flat = &model->flat;
  if (!flat_open(flat, range, &model->root, error)) return false;
  if (!flat_tables(flat, model->root, MODEL_SUBGRAPHS, &model->subgraphs, error)) return false;
  return flat_tables(flat, model->root, MODEL_BUFFERS, &model->buffers, error);
}

bool tflite_subgraph_tensors(TfliteModel *model, uint64_t index, FlatVector *tensors,
                             Error *error) {
  FlatTable subgraph;
  return flat_table_at(&model->flat, model->subgraphs, index, &subgraph, error) &&
         flat_tables(&model->flat, subgraph, SUBGRAPH_TENSORS, tensors, error);
}

bool tflite_buffer(TfliteModel *model, uint64_t index, Extent *bytes, Error *error) {
  Flatbuffer *flat = &model->flat;
  FlatTable buffer;
  FlatVector data;
  if (!flat_table_at(flat, model->buffers, index, &buffer, error)) return false;
  if (!flat_number(flat, buffer, BUFFER_OFFSET, sizeof(uint64_t), &data.start, error)) return false;
  bool ok = data.start >= FIRST_REAL_OFFSET
                ? flat_number(flat, buffer, BUFFER_SIZE, sizeof(uint64_t), &data.count, error)
                : flat_vector(flat, buffer, BUFFER_DATA, 1, &data, error);
  if (!ok) return false;
  *bytes = range_part(flat->extent, data.start, data.count);
  return range_confines(flat->extent, data.start, data.count, error);
}

bool tflite_tensor_bytes(TfliteModel *model, FlatTable tensor, Extent *bytes, Error *error) {
  uint64_t index;
  *bytes = (Extent){0};
  if (!flat_number(&model->flat, tensor, TFLITE_BUFFER, sizeof(uint32_t), &index, error))
    return false;
  // Buffer 0 stands for none, and some models leave it out.
  if (index == 0 && model->buffers.count == 0) return true;
  return tflite_buffer(model, index, bytes, error);
}

bool tflite_dims(TfliteModel *model, FlatTable tensor, unsigned field, Numbers *dims,
                 Error *error) {
  FlatVector shape;
  if (!flat_vector(&model->flat, tensor, field, sizeof(int32_t), &shape, error)) return false;
  if (!rank_allowed(shape.count, error)) return false;
  dims->count = (int)shape.count;
  for (uint64_t axis = 0; axis < shape.count; axis++) {
    uint64_t size;
    if (!flat_number_at(&model->flat, shape, axis, sizeof(int32_t), &size, error)) return false;
    dims->items[axis] = sign_extend(size, 32);
  }
  return true;
}

const Dtype *tflite_dtype(TfliteModel *model, FlatTable tensor, Arena *arena, Error *error) {
  uint64_t type;
  if (!flat_number(&model->flat, tensor, TFLITE_TYPE, 1, &type, error)) return NULL;
  if (type < COUNT(types)) return DTYPE(types[type]);
  return dtype_unknown_number(arena, (int64_t)type, error);
}
