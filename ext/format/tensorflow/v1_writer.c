// Writes a V1 checkpoint of one file. Its values can only be in a TensorProto's typed field.
#include <stdlib.h>

#include "checkpoint.pb-c.h"
#include "container/sorted_table.h"
#include "format/tensorflow/meta_graph.h"
#include "format/tensorflow/trackable.h"
#include "format/tensorflow/v1.h"
#include "read/content.h"

// TensorFlow refuses a slice whose record might not fit in a protobuf message.
#define LARGEST_SLICE_BYTES (2 * GIB - MIB)

typedef struct {
  const WriteItem *item;
  uint64_t first, count;
  Tf__TensorSliceProto *place;
  Text key;
} Slice;

typedef struct {
  Arena *arena;
  LIST(Slice) slices;
  TableWriter table;
  Buffer scratch;
} SliceWriter;

static bool holds(const Tensor *tensor) {
  return tensor_has_values(tensor) && tf_type_of(tensor->dtype) && tf_type_of(tensor->dtype)->in_v1;
}

static const char *name_problem(Text name) {
  if (text_is(name, OBJECT_GRAPH_KEY)) return "is reserved";
  if (name.size == 0) return "is empty";
  return is_utf8(name) ? NULL : "is not UTF-8";
}

static bool add_slice(SliceWriter *writer, const WriteItem *item, uint64_t first, const Box *box,
                      Error *error) {
  const Tensor *tensor = item->tensor;
  Piece piece = {.region.dims = tensor->shape.dims, .region.whole_axes = UINT64_MAX};
  if (box) piece = (Piece){.region.start = box->start, .region.dims = box->size};
  Slice slice = {item, first, box ? box_elements(box) : tensor->elements,
                 .place = tf_slice_message(writer->arena, tensor->shape.rank, &piece, error)};
  writer->scratch.size = 0;
  tf_slice_key(&writer->scratch, item->name, tensor->shape.rank, &piece);
  return slice.place && buffer_ok(&writer->scratch, error) &&
         arena_text(writer->arena, buffer_text(&writer->scratch), &slice.key, error) &&
         APPEND(writer->arena, writer->slices, slice, error);
}

static bool note_longest(void *longest, uint64_t length, Error *error) {
  (void)error;
  *(uint64_t *)longest = max_u64(*(uint64_t *)longest, length + 1 + MAX_VARINT_BYTES);
  return true;
}

// The most bytes that a number takes in its typed field. Narrow types are varints too.
static uint64_t longest_number(const Dtype *dtype) {
  if (dtype->kind == KIND_SIGNED) return MAX_VARINT_BYTES;
  bool grows = dtype->size <= 2 && dtype->kind != KIND_BOOL;
  return dtype->size + (grows ? 1 : 0);
}

static bool cut_slices(SliceWriter *writer, const WriteItem *item, Error *error) {
  Tensor *tensor = item->tensor;
  bool are_strings = tensor->dtype->kind == KIND_STRING;
  uint64_t size, longest = longest_number(tensor->dtype);
  if (!tensor_size(tensor, &size, error)) return false;
  uint64_t at_most =
      are_strings ? size + tensor->elements * MAX_VARINT_BYTES : tensor->elements * longest;
  if (at_most <= LARGEST_SLICE_BYTES) return add_slice(writer, item, 0, NULL, error);

  StringVisitor measure = {.length = note_longest, .context = &longest};
  if (are_strings && !tensor_each_string(tensor, 0, tensor->elements, measure, error)) return false;
  if (longest > LARGEST_SLICE_BYTES)
    return fail(error, FAULT_LIMIT, "a string of '%s' is over V1's limit of 2 GiB",
                shown(item->name).text);
  Box box;
  for (uint64_t first = 0; first < tensor->elements; first += box_elements(&box)) {
    uint64_t most = min_u64(tensor->elements - first, LARGEST_SLICE_BYTES / longest);
    box_of_range(tensor->shape, first, most, &box);
    if (!add_slice(writer, item, first, &box, error)) return false;
  }
  return true;
}

static bool describe(SliceWriter *writer, const WriteItem *item, Tf__SavedSliceMeta *meta,
                     Error *error) {
  size_t first = writer->slices.count;
  meta->name = text_bytes(item->name);
  meta->type = tf_type_of(item->tensor->dtype)->number;
  meta->shape = tf_shape_message(writer->arena, item->tensor->shape, error);
  if (!meta->shape || !cut_slices(writer, item, error)) return false;
  meta->slice = NEW(writer->arena, Tf__TensorSliceProto *, writer->slices.count - first, error);
  if (!meta->slice) return false;
  for (; first < writer->slices.count; first++)
    meta->slice[meta->n_slice++] = writer->slices.items[first].place;
  return true;
}

// It gets a block of its own, so that listing verifies no values.
static bool write_contents(SliceWriter *writer, const WriteJob *job, Error *error) {
  Tf__VersionDef version = TF__VERSION_DEF__INIT;
  Tf__SavedTensorSliceMeta meta = TF__SAVED_TENSOR_SLICE_META__INIT;
  Tf__SavedTensorSlices record = TF__SAVED_TENSOR_SLICES__INIT;
  version.producer = 1;
  meta.versions = &version;
  record.meta = &meta;
  meta.tensor = message_list(writer->arena, &tf__saved_slice_meta__descriptor, job->n_items, error);
  if (!meta.tensor) return false;
  for (; meta.n_tensor < job->n_items; meta.n_tensor++)
    if (!describe(writer, &job->items[meta.n_tensor], meta.tensor[meta.n_tensor], error))
      return false;
  writer->scratch.size = 0;
  message_pack(&writer->scratch, &record);
  return buffer_ok(&writer->scratch, error) &&
         table_add_entry(&writer->table, TEXT(""), buffer_text(&writer->scratch), error) &&
         table_end_block(&writer->table, error);
}

// The values are encoded twice: first with no table, to learn the size that must precede them.
typedef struct {
  const TfType *type;
  TableWriter *table;
  uint64_t size;
} Encoder;

static bool emit(void *context, const void *bytes, size_t size, Error *error) {
  Encoder *encoder = context;
  encoder->size += size;
  return !encoder->table || table_write(encoder->table, bytes, size, error);
}

static bool emit_varints(void *context, const void *elements, size_t size, Error *error) {
  const Dtype *dtype = ((const Encoder *)context)->type->dtype;
  uint8_t encoded[4096];
  for (size_t at = 0, used = 0; at < size;) {
    uint64_t value = load_le((const char *)elements + at, dtype->size);
    used += varint_encode(dtype->kind == KIND_SIGNED ? (uint64_t)sign_extend(value, dtype->bits)
                                                     : value,
                          encoded + used);
    at += dtype->size;
    if (at < size && used + MAX_VARINT_BYTES <= sizeof encoded) continue;
    if (!emit(context, encoded, used, error)) return false;
    used = 0;
  }
  return true;
}

static bool emit_string_head(void *context, uint64_t length, Error *error) {
  uint8_t head[1 + MAX_VARINT_BYTES] = {
      (uint8_t)(((const Encoder *)context)->type->field << 3 | WIRE_BYTES)};
  return emit(context, head, 1 + varint_encode(length, head + 1), error);
}

static bool encode(Encoder *encoder, const Slice *slice, Error *error) {
  Tensor *tensor = slice->item->tensor;
  WireType wire = tf_wire_type(encoder->type);
  if (wire == WIRE_BYTES)
    return tensor_each_string(tensor, slice->first, slice->count,
                              (StringVisitor){emit_string_head, emit, encoder}, error);
  if (wire != WIRE_VARINT && !encoder->table)
    return emit(encoder, NULL, dtype_bytes(tensor->dtype, slice->count), error);
  return tensor_stream_elements(tensor, slice->first, slice->count,
                                wire == WIRE_VARINT ? emit_varints : emit, encoder, error);
}

enum { TAG_BYTES = 1 };

static uint64_t field_bytes(uint64_t payload) { return TAG_BYTES + varint_size(payload) + payload; }

// All of the record that comes before its values: it holds a SavedSlice, which holds a TensorProto,
// which holds the typed field.
static void add_record_head(Buffer *head, const Slice *slice, const TfType *type,
                            uint64_t values_size) {
  bool is_packed = values_size && tf_wire_type(type) != WIRE_BYTES;
  uint64_t tensor_size = is_packed ? field_bytes(values_size) : values_size;
  Tf__SavedSlice saved = TF__SAVED_SLICE__INIT;
  saved.name = text_bytes(slice->item->name);
  saved.slice = slice->place;
  uint64_t slice_size = protobuf_c_message_get_packed_size(&saved.base) + field_bytes(tensor_size);
  wire_add(head, (WireField){SAVED_SLICES_DATA, WIRE_BYTES, slice_size});
  message_pack(head, &saved);
  wire_add(head, (WireField){SAVED_SLICE_TENSOR, WIRE_BYTES, tensor_size});
  if (is_packed) wire_add(head, (WireField){type->field, WIRE_BYTES, values_size});
}

static bool write_slice(TableWriter *table, Buffer *head, const Slice *slice, Error *error) {
  const TfType *type = tf_type_of(slice->item->tensor->dtype);
  Encoder measured = {.type = type};
  if (!encode(&measured, slice, error)) return false;
  if (measured.size > LARGEST_SLICE_BYTES)
    return fail(error, FAULT_LIMIT, "a slice of '%s' is over V1's limit of 2 GiB",
                shown(slice->item->name).text);
  head->size = 0;
  add_record_head(head, slice, type, measured.size);
  if (!buffer_ok(head, error)) return false;
  if (!table_start_entry(table, slice->key, head->size + measured.size, error)) return false;
  if (!table_write(table, head->data, head->size, error)) return false;
  Encoder written = {.type = type, .table = table};
  if (!encode(&written, slice, error)) return false;
  return written.size == measured.size ||
         fail(error, FAULT_CHANGED, "the source of '%s' changed while it was being read",
              shown(slice->item->name).text);
}

bool v1_write_slice(TableWriter *table, Text name, Tensor *values, const Piece *place,
                    Error *error) {
  Arena arena = {0};
  Buffer key = {0}, head = {0};
  WriteItem item = {.name = name, .tensor = values};
  tf_slice_key(&key, name, values->shape.rank, place);
  Slice slice = {&item, 0, values->elements,
                 tf_slice_message(&arena, values->shape.rank, place, error), buffer_text(&key)};
  bool ok = slice.place && buffer_ok(&key, error) && write_slice(table, &head, &slice, error);
  buffer_free(&head);
  buffer_free(&key);
  arena_free(&arena);
  return ok;
}

static int compare_keys(const void *a, const void *b) {
  return text_compare(((const Slice *)a)->key, ((const Slice *)b)->key);
}

// Plain names are for a Saver, which needs no graph.
static bool has_object_keys(const WriteJob *job) {
  for (size_t i = 0; i < job->n_items; i++)
    if (is_object_key(job->items[i].name)) return true;
  return false;
}

static bool write_slices(const WriteJob *asked, Error *error) {
  WriteJob planned = *asked, *job = &planned;
  if (has_object_keys(job) && !trackable_add_graph(job, false, error)) return false;
  SliceWriter writer = {.arena = job->arena};
  writer.table.output = publication_create(job->publication, job->path, error);
  bool ok = writer.table.output && write_contents(&writer, job, error);
  if (ok && writer.slices.count)
    qsort(writer.slices.items, writer.slices.count, sizeof(Slice), compare_keys);
  for (size_t i = 0; ok && i < writer.slices.count; i++)
    ok = write_slice(&writer.table, &writer.scratch, &writer.slices.items[i], error);
  ok = ok && table_finish(&writer.table, error);
  table_writer_free(&writer.table);
  buffer_free(&writer.scratch);
  return ok;
}

const Writer tf_v1_writer = {
    .option = "tf-v1",
    .holds = holds,
    .check_beside = meta_file_check_beside,
    .name_problem = name_problem,
    .write = write_slices,
};
