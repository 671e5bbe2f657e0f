// Writes a V2 bundle of one shard.
#include <stdlib.h>

#include "container/sorted_table.h"
#include "format/tensorflow/meta_graph.h"
#include "format/tensorflow/trackable.h"
#include "format/tensorflow/v2.h"
#include "model/object_graph.h"
#include "read/content.h"

#define DATA_ENDING ".data-00000-of-00001"

typedef struct {
  Text key, value;
} Record;

typedef struct {
  Arena *arena;
  Output *data;
  uint32_t sum;         // of the current tensor
  LIST(Record) records; // for the index
  Buffer scratch;
} BundleWriter;

// A variant can't be decoded, but one that is framed for a bundle can be copied.
static bool holds(const Tensor *tensor) {
  if (tensor->dtype == DTYPE(VARIANT)) return tensor->n_pieces == 1 && tensor->pieces->has_crc;
  return tensor_has_values(tensor) && tf_type_of(tensor->dtype);
}

static const char *name_problem(Text name) {
  return name.size == 0                                          ? "is empty"
         : *name.data == '\0' || text_is(name, OBJECT_GRAPH_KEY) ? "is reserved"
                                                                 : NULL;
}

static bool write_summed(void *context, const void *bytes, size_t size, Error *error) {
  BundleWriter *writer = context;
  writer->sum = checksum_extend(CHECKSUM_CRC32C, writer->sum, bytes, size);
  return output_write(writer->data, bytes, size, error);
}

static bool write_length(void *context, uint64_t length, Error *error) {
  BundleWriter *writer = context;
  uint8_t varint[MAX_VARINT_BYTES];
  writer->sum = bundle_sum_length(writer->sum, length, false);
  return output_write(writer->data, varint, varint_encode(length, varint), error);
}

static bool end_lengths(BundleWriter *writer, Error *error) {
  return write_summed(writer, &(uint32_t){crc_mask(writer->sum)}, sizeof(uint32_t), error);
}

static bool write_values(BundleWriter *writer, Tensor *tensor, Error *error) {
  if (tensor->dtype == DTYPE(VARIANT)) {
    writer->sum = crc_unmask(tensor->pieces->crc);
    return tensor_stream_stored(tensor, output_write, writer->data, error);
  }
  if (tensor->dtype != DTYPE(STRING)) return tensor_stream(tensor, write_summed, writer, error);
  return tensor_each_string(tensor, 0, tensor->elements,
                            (StringVisitor){.length = write_length, .context = writer}, error) &&
         end_lengths(writer, error) &&
         tensor_each_string(tensor, 0, tensor->elements,
                            (StringVisitor){.bytes = write_summed, .context = writer}, error);
}

static bool add_record(BundleWriter *writer, Text key, const void *message, Error *error) {
  Record record = {.key = key};
  writer->scratch.size = 0;
  message_pack(&writer->scratch, message);
  return buffer_ok(&writer->scratch, error) &&
         arena_text(writer->arena, buffer_text(&writer->scratch), &record.value, error) &&
         APPEND(writer->arena, writer->records, record, error);
}

// Describes what has been written since `start`.
static bool add_entry(BundleWriter *writer, Text name, const Dtype *dtype, Shape shape,
                      uint64_t start, Error *error) {
  Arena arena = {0};
  Tf__BundleEntryProto entry = TF__BUNDLE_ENTRY_PROTO__INIT;
  entry.dtype = tf_type_of(dtype)->number;
  entry.offset = (int64_t)start;
  entry.size = (int64_t)(writer->data->position - start);
  entry.crc32c = crc_mask(writer->sum);
  bool ok = (entry.shape = tf_shape_message(&arena, shape, error)) &&
            add_record(writer, name, &entry, error);
  arena_free(&arena);
  return ok;
}

static bool write_item(BundleWriter *writer, const WriteItem *item, Error *error) {
  Tensor *tensor = item->tensor;
  uint64_t start = writer->data->position;
  writer->sum = 0;
  return write_values(writer, tensor, error) &&
         add_entry(writer, item->name, tensor->dtype, tensor->shape, start, error) &&
         (!item->alias.data ||
          add_entry(writer, item->alias, tensor->dtype, tensor->shape, start, error));
}

static int compare_keys(const void *a, const void *b) {
  return text_compare(((const Record *)a)->key, ((const Record *)b)->key);
}

static bool write_index(BundleWriter *writer, Output *output, Error *error) {
  Tf__VersionDef version = TF__VERSION_DEF__INIT;
  Tf__BundleHeaderProto header = TF__BUNDLE_HEADER_PROTO__INIT;
  version.producer = header.num_shards = 1;
  header.version = &version;
  if (!output || !add_record(writer, TEXT(""), &header, error)) return false;
  Record *records = writer->records.items;
  qsort(records, writer->records.count, sizeof *records, compare_keys);
  TableWriter table = {.output = output};
  bool ok = true;
  for (size_t i = 0; ok && i < writer->records.count; i++)
    ok = table_add_entry(&table, records[i].key, records[i].value, error);
  ok = ok && table_finish(&table, error);
  table_writer_free(&table);
  return ok;
}

static Output *create(const WriteJob *job, const char *suffix, Error *error) {
  const char *path = path_with(job->arena, text_of(job->path), suffix, error);
  return path ? publication_create(job->publication, path, error) : NULL;
}

static bool write_bundle(const WriteJob *asked, Error *error) {
  WriteJob job = *asked;
  if (!trackable_add_graph(&job, true, error)) return false;
  BundleWriter writer = {.arena = job.arena, .data = create(&job, DATA_ENDING, error)};
  bool ok = writer.data;
  for (size_t i = 0; ok && i < job.n_items; i++) ok = write_item(&writer, &job.items[i], error);
  ok = ok && write_index(&writer, create(&job, INDEX_ENDING, error), error);
  buffer_free(&writer.scratch);
  return ok;
}

const Writer tf_v2_writer = {
    .option = "tf-v2",
    .endings = (const char *const[]){DATA_ENDING, INDEX_ENDING, NULL},
    .holds = holds,
    .check_beside = meta_file_check_beside,
    .name_problem = name_problem,
    .write = write_bundle,
};
