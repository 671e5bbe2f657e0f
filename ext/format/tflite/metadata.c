#include "format/tflite/metadata.h"

#include "format/tflite/schema.h"

enum { ENTRY_NAME = 0, ENTRY_BUFFER = 1 };
enum { SIGNATURE_INPUTS = 0, SIGNATURE_OUTPUTS = 1, SIGNATURE_KEY = 2, SIGNATURE_SUBGRAPH = 4 };
enum { ALIAS_NAME = 0, ALIAS_TENSOR = 1 };

typedef struct {
  TfliteModel model;
  Buffer text; // the latest that was read
  Error *error;
} Writing;

static bool put_string(Writing *writing, FlatTable table, unsigned field, Json *object,
                       const char *key) {
  return flat_string(&writing->model.flat, table, field, &writing->text, writing->error) &&
         json_put(object, key, json_string(buffer_text(&writing->text)), writing->error);
}

// Adds an object, under the key that is in that field.
static Json *put_object(Writing *writing, FlatTable table, unsigned field, Json *parent) {
  if (!flat_string(&writing->model.flat, table, field, &writing->text, writing->error)) return NULL;
  return json_put_at(parent, buffer_text(&writing->text), json_object(), writing->error);
}

// The shape's signature, where there is one, has -1 for the sizes that may change.
static bool put_shape(Writing *writing, FlatTable tensor, Json *object) {
  Error *error = writing->error;
  Numbers dims;
  if (!tflite_dims(&writing->model, tensor, TFLITE_SHAPE_SIGNATURE, &dims, error)) return false;
  if (dims.count == 0 && !tflite_dims(&writing->model, tensor, TFLITE_SHAPE, &dims, error))
    return false;
  Json *shape = json_put(object, "shape", json_array(), error);
  if (!shape) return false;
  for (int axis = 0; axis < dims.count; axis++)
    if (!json_push(shape, json_integer(dims.items[axis]), error)) return false;
  return true;
}

static bool put_alias(Writing *writing, FlatTable alias, FlatVector tensors, Json *parent) {
  Flatbuffer *flat = &writing->model.flat;
  Error *error = writing->error;
  uint64_t index;
  FlatTable tensor;
  if (!flat_number(flat, alias, ALIAS_TENSOR, sizeof(uint32_t), &index, error)) return false;
  if (!flat_table_at(flat, tensors, index, &tensor, error)) return false;
  Json *object = put_object(writing, alias, ALIAS_NAME, parent);
  if (!object || !put_string(writing, tensor, TFLITE_NAME, object, "name")) return false;
  const Dtype *dtype = tflite_dtype(&writing->model, tensor, object->children.arena, error);
  if (!dtype || !json_put(object, "dtype", json_string(text_of(dtype->name)), error)) return false;
  return put_shape(writing, tensor, object);
}

static bool put_aliases(Writing *writing, FlatTable signature, unsigned field, FlatVector tensors,
                        Json *parent) {
  Flatbuffer *flat = &writing->model.flat;
  const char *key = field == SIGNATURE_INPUTS ? "inputs" : "outputs";
  Json *object = json_put(parent, key, json_object(), writing->error);
  FlatVector aliases;
  if (!object || !flat_tables(flat, signature, field, &aliases, writing->error)) return false;
  for (uint64_t i = 0; i < aliases.count; i++) {
    FlatTable alias;
    if (!flat_table_at(flat, aliases, i, &alias, writing->error)) return false;
    if (!put_alias(writing, alias, tensors, object)) return false;
  }
  return true;
}

static bool put_signature(Writing *writing, FlatTable signature, Json *parent) {
  uint64_t subgraph;
  FlatVector tensors;
  if (!flat_number(&writing->model.flat, signature, SIGNATURE_SUBGRAPH, sizeof(uint32_t), &subgraph,
                   writing->error))
    return false;
  if (!tflite_subgraph_tensors(&writing->model, subgraph, &tensors, writing->error)) return false;
  Json *object = put_object(writing, signature, SIGNATURE_KEY, parent);
  return object && put_aliases(writing, signature, SIGNATURE_INPUTS, tensors, object) &&
         put_aliases(writing, signature, SIGNATURE_OUTPUTS, tensors, object);
}

// Of the model's named buffers only this one is text, which is padded with NULs. The converter
// may add a second that is empty.
static bool put_runtime_version(Writing *writing, FlatTable entry, Json *object) {
  static const char key[] = "min_runtime_version";
  Flatbuffer *flat = &writing->model.flat;
  Error *error = writing->error;
  if (!flat_string(flat, entry, ENTRY_NAME, &writing->text, error)) return false;
  if (!text_is(buffer_text(&writing->text), key)) return true;
  uint64_t index;
  Extent bytes;
  char version[64] = {0};
  if (!flat_number(flat, entry, ENTRY_BUFFER, sizeof(uint32_t), &index, error)) return false;
  if (!tflite_buffer(&writing->model, index, &bytes, error)) return false;
  if (!file_read(bytes.file, bytes.offset, min_u64(bytes.size, sizeof version - 1), version, error))
    return false;
  return !version[0] || json_put(object, key, json_string(text_of(version)), error);
}

typedef bool TableWriter(Writing *writing, FlatTable table, Json *object);

static bool put_each(Writing *writing, unsigned field, TableWriter *put, Json *object) {
  Flatbuffer *flat = &writing->model.flat;
  FlatVector tables;
  if (!flat_tables(flat, writing->model.root, field, &tables, writing->error)) return false;
  for (uint64_t i = 0; i < tables.count; i++) {
    FlatTable table;
    if (!flat_table_at(flat, tables, i, &table, writing->error)) return false;
    if (!put(writing, table, object)) return false;
  }
  return true;
}

static bool put_model(Writing *writing, Json *object) {
  TfliteModel *model = &writing->model;
  Error *error = writing->error;
  uint64_t version;
  if (!flat_number(&model->flat, model->root, MODEL_VERSION, sizeof(uint32_t), &version, error))
    return false;
  if (!json_put(object, "version", json_integer((int64_t)version), error)) return false;
  if (!put_string(writing, model->root, MODEL_DESCRIPTION, object, "description")) return false;
  if (!put_each(writing, MODEL_METADATA, put_runtime_version, object)) return false;
  if (!json_put(object, "subgraphs", json_integer((int64_t)model->subgraphs.count), error))
    return false;
  Json *signatures = json_put(object, "signatures", json_object(), error);
  return signatures && put_each(writing, MODEL_SIGNATURES, put_signature, signatures);
}

bool tflite_put_metadata(Extent *range, Json *object, Error *error) {
  Writing writing = {.error = error};
  bool ok = tflite_open(&writing.model, range, error) && put_model(&writing, object);
  flat_close(&writing.model.flat);
  buffer_free(&writing.text);
  return ok;
}
