// TFLite's constants: the tensors, of any subgraph, whose buffer has bytes.
//
//   strings: i32 count, count + 1 offsets (i32) from the start of the buffer, then the bytes
#include "container/range.h"
#include "format/tflite/metadata.h"
#include "format/tflite/scales.h"
#include "model/format.h"

enum { MAGIC_OFFSET = 4 };
enum { CODE_CUSTOM_NAME = 1 };

typedef struct {
  Checkpoint *checkpoint;
  TfliteModel model;
  Arena scratch;
  Buffer name;
  NameIndex weights; // from a Likeness to the first tensor that has it

  // Of the subgraph that is being read.
  FlatVector siblings;
  LIST(uint64_t) places;  // among its tensors, of those that were added
  NameIndex coefficients; // the places of those that hold another's scales or zero points
} Reader;

// The converter stores equal bytes once, though with different scales they are different weights.
typedef struct {
  uint64_t offset, size, first_scale;
} Likeness;

static bool has_magic(Text head) {
  return head.size > MAGIC_OFFSET && text_starts(text_from(head, MAGIC_OFFSET), "TFL3");
}

// Shapes, axes and paddings are wide integers with no scale, and an epsilon is a scalar.
static bool is_weight(const Tensor *tensor, const Scaling *scaling) {
  const Dtype *dtype = tensor->dtype;
  if (tensor->shape.rank == 0 || !dtype_may_hold_numbers(dtype)) return false;
  if (!dtype_is_integer(dtype) || scaling->kind != SCALING_NONE) return true;
  return dtype->kind != KIND_BOOL && dtype->size == 1 && tensor->shape.rank > 1;
}

static bool assign_role(Reader *reader, Tensor *tensor, const Scaling *scaling, Error *error) {
  tensor->role = is_weight(tensor, scaling) ? ROLE_MODEL : ROLE_OTHER;
  if (tensor->role != ROLE_MODEL || tensor->n_pieces == 0) return true;
  const Extent *bytes = tensor->pieces->extent;
  Likeness likeness = {bytes->offset, bytes->size, scaling->first_scale};
  Text key = {(const char *)&likeness, sizeof likeness};
  if (name_index_find(&reader->weights, key)) {
    tensor->role = ROLE_COPY;
    return true;
  }
  return arena_text(&reader->scratch, key, &key, error) &&
         name_index_add(&reader->weights, &reader->scratch, key, 0, error);
}

static bool locate_strings(Tensor *tensor, Piece *piece, Error *error) {
  uint64_t count = 0;
  if (piece->size < (tensor->elements + 2) * sizeof(int32_t))
    return malformed(error, "its size is too small for its shape");
  if (!extent_peek(piece->extent, 0, sizeof(int32_t), &count, error)) return false;
  if (count != tensor->elements)
    return malformed(error, "it holds %" PRIu64 " strings, but its shape needs %" PRIu64, count,
                     tensor->elements);
  return true;
}

static bool add_piece(Tensor *tensor, Extent bytes, Error *error) {
  if (bytes.size == 0) {
    error_set(error, FAULT_UNSUPPORTED, "its values are in another file, which is not read");
    return tensor_lose_pieces(tensor, error);
  }
  Piece *piece = tensor_add_range(tensor, bytes.file, bytes.offset, bytes.size, error);
  if (!piece) return false;
  piece->encoding.is_packed = tflite_is_packed(tensor->dtype);
  if (tensor->dtype->kind != KIND_STRING) return true;
  piece->encoding.kind = ENCODING_STRING_OFFSETS;
  piece->locate = locate_strings;
  return true;
}

static Text key_of_place(const uint64_t *place) {
  return (Text){(const char *)place, sizeof *place};
}

static bool note_coefficient(Reader *reader, int64_t place, Error *error) {
  if (place < 0) return true;
  const uint64_t *kept = arena_copy(&reader->scratch, &place, sizeof place, error);
  return kept &&
         name_index_add(&reader->coefficients, &reader->scratch, key_of_place(kept), 0, error);
}

static bool add_constant(Reader *reader, FlatTable table, Extent bytes, Error *error) {
  TfliteModel *model = &reader->model;
  Numbers dims;
  Scaling scaling;
  FlatTable sparsity;
  const Dtype *dtype = tflite_dtype(model, table, &reader->checkpoint->arena, error);
  if (!dtype || !tflite_read_scaling(model, table, &dtype, &scaling, error)) return false;
  if (!flat_string(&model->flat, table, TFLITE_NAME, &reader->name, error)) return false;
  if (!tflite_dims(model, table, TFLITE_SHAPE, &dims, error)) return false;
  if (!flat_table(&model->flat, table, TFLITE_SPARSITY, &sparsity, error)) return false;

  Tensor *tensor = checkpoint_add_tensor(reader->checkpoint, buffer_text(&reader->name), dtype,
                                         numbers_shape(&dims), error);
  if (!tensor || !add_piece(tensor, bytes, error)) return false;
  tensor->is_undecoded = sparsity.start != 0;
  if (!tflite_apply_scaling(model, reader->siblings, &scaling, tensor, error)) {
    if (error->fault != FAULT_MALFORMED || !tensor_defer(tensor, error)) return false;
  }
  if (!note_coefficient(reader, scaling.scale_tensor, error)) return false;
  if (!note_coefficient(reader, scaling.zero_point_tensor, error)) return false;
  return assign_role(reader, tensor, &scaling, error);
}

static bool read_tensor(Reader *reader, uint64_t place, Error *error) {
  Flatbuffer *flat = &reader->model.flat;
  FlatTable table;
  Extent bytes = {0};
  uint64_t external;
  if (!workers_proceed(reader->checkpoint->workers, error)) return false;
  if (!flat_table_at(flat, reader->siblings, place, &table, error)) return false;
  if (!flat_number(flat, table, TFLITE_EXTERNAL_BUFFER, sizeof(uint32_t), &external, error))
    return false;
  if (!external && !tflite_tensor_bytes(&reader->model, table, &bytes, error)) return false;
  if (!external && bytes.size == 0) return true;
  return add_constant(reader, table, bytes, error) &&
         APPEND(&reader->scratch, reader->places, place, error);
}

static bool read_subgraph(Reader *reader, uint64_t index, Error *error) {
  if (!tflite_subgraph_tensors(&reader->model, index, &reader->siblings, error)) return false;
  if (index == 0 && reader->siblings.count == 0)
    return fail(error, FAULT_TRUNCATED, "its main subgraph has no tensors");
  size_t first = reader->checkpoint->tensors.count;
  reader->places.count = 0;
  reader->coefficients = (NameIndex){0};
  for (uint64_t place = 0; place < reader->siblings.count; place++)
    if (!read_tensor(reader, place, error)) return false;
  for (size_t i = 0; i < reader->places.count; i++)
    if (name_index_find(&reader->coefficients, key_of_place(&reader->places.items[i])))
      reader->checkpoint->tensors.items[first + i]->role = ROLE_OTHER;
  return true;
}

// A list that zeros have covered reads as an empty one.
static bool check_needs_no_codes(TfliteModel *model, Error *error) {
  for (uint64_t i = 0; i < model->subgraphs.count; i++) {
    FlatTable subgraph;
    FlatVector operators;
    if (!flat_table_at(&model->flat, model->subgraphs, i, &subgraph, error)) return false;
    if (!flat_tables(&model->flat, subgraph, SUBGRAPH_OPERATORS, &operators, error)) return false;
    if (operators.count) return fail(error, FAULT_TRUNCATED, "it lacks its operators' codes");
  }
  return true;
}

// Writers put these tables last, so they are what a file that was cut short lacks first.
static bool check_operator_codes(Reader *reader, Error *error) {
  Flatbuffer *flat = &reader->model.flat;
  FlatVector codes;
  if (!flat_tables(flat, reader->model.root, MODEL_OPERATOR_CODES, &codes, error)) return false;
  if (codes.count == 0) return check_needs_no_codes(&reader->model, error);
  for (uint64_t i = 0; i < codes.count; i++) {
    FlatTable code;
    if (!flat_table_at(flat, codes, i, &code, error)) return false;
    if (!flat_string(flat, code, CODE_CUSTOM_NAME, &reader->name, error)) return false;
  }
  return true;
}

// Tools attach files of labels as a zip, whose checksums a check can then verify.
static bool list_attached_files(Checkpoint *checkpoint, Extent *range, Error *error) {
  enum { END_RECORD_BYTES = 22 };
  char magic[4];
  if (range->size < END_RECORD_BYTES) return true;
  if (!range_read(range, range->size - END_RECORD_BYTES, sizeof magic, magic, error)) return false;
  if (!zip_has_magic((Text){magic, sizeof magic})) return true;
  ZipArchive archive;
  if (zip_list(&archive, range, &checkpoint->arena, error))
    return APPEND(&checkpoint->arena, checkpoint->archives, archive, error);
  // The model is whole without them.
  return error->fault == FAULT_MALFORMED || error->fault == FAULT_TRUNCATED;
}

static bool read_model(Reader *reader, Extent *range, Error *error) {
  if (!tflite_open(&reader->model, range, error)) return false;
  if (reader->model.subgraphs.count == 0) return malformed(error, "it has no subgraph");
  for (uint64_t i = 0; i < reader->model.subgraphs.count; i++)
    if (!read_subgraph(reader, i, error)) return false;
  return check_operator_codes(reader, error) &&
         list_attached_files(reader->checkpoint, range, error);
}

static bool open_tflite(Checkpoint *checkpoint, Extent *range, Error *error) {
  RangeHead head;
  if (!range_accept(range, error) || !range_read_head(range, &head, error)) return false;
  if (!has_magic(head.text)) return decline(error, "it doesn't start as a TFLite model does");
  checkpoint->state = range;
  Reader reader = {.checkpoint = checkpoint};
  bool ok = read_model(&reader, range, error);
  flat_close(&reader.model.flat);
  buffer_free(&reader.name);
  arena_free(&reader.scratch);
  return ok;
}

static Match probe(const Probe *probe) { return has_magic(probe->head) ? MATCH_CERTAIN : MATCH_NO; }

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  return tflite_put_metadata(checkpoint->state, object, error);
}

const Format tflite_format = {
    .name = "tflite",
    .suffixes = (const char *const[]){".tflite", NULL},
    .needs_no_weights = true,
    .probe = probe,
    .open = open_tflite,
    .add_metadata = add_metadata,
};
