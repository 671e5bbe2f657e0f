// Writes a V2 bundle of one shard.
#include <stdlib.h>

#include "container/sorted_table.h"
#include "format/formats.h"
#include "format/tensorflow/trackable.h"
#include "format/tensorflow/v2.h"
#include "model/object_graph.h"
#include "read/content.h"

typedef struct {
  Output *data;
  TableWriter index;
  uint32_t sum; // of the current tensor
  Buffer entry;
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

static bool add_to_index(BundleWriter *writer, Text key, const void *message, Error *error) {
  writer->entry.size = 0;
  message_pack(&writer->entry, message);
  return table_add_entry(&writer->index, key, &writer->entry, error);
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
  writer->sum = 0;
  bool ok = (entry.shape = tf_shape_message(&arena, shape, error)) &&
            add_to_index(writer, name, &entry, error);
  arena_free(&arena);
  return ok;
}

static bool write_items(BundleWriter *writer, const WriteItem *item, const WriteItem *end,
                        Error *error) {
  for (; item < end; item++) {
    uint64_t start = writer->data->position;
    if (!write_values(writer, item->tensor, error) ||
        !add_entry(writer, item->name, item->tensor->dtype, item->tensor->shape, start, error))
      return false;
  }
  return true;
}

static bool write_graph(BundleWriter *writer, const Buffer *graph, Error *error) {
  uint64_t start = writer->data->position;
  return write_length(writer, graph->size, error) && end_lengths(writer, error) &&
         write_summed(writer, graph->data, graph->size, error) &&
         add_entry(writer, TEXT(OBJECT_GRAPH_KEY), DTYPE(STRING), (Shape){0}, start, error);
}

static bool write_contents(BundleWriter *writer, const WriteJob *job, const Buffer *graph,
                           Error *error) {
  Tf__VersionDef version = TF__VERSION_DEF__INIT;
  Tf__BundleHeaderProto header = TF__BUNDLE_HEADER_PROTO__INIT;
  version.producer = header.num_shards = 1;
  header.version = &version;
  const WriteItem *end = job->items + job->n_items, *after_graph = job->items;
  while (after_graph < end && text_compare(after_graph->name, TEXT(OBJECT_GRAPH_KEY)) < 0)
    after_graph++;
  return add_to_index(writer, TEXT(""), &header, error) &&
         write_items(writer, job->items, after_graph, error) &&
         (!graph->size || write_graph(writer, graph, error)) &&
         write_items(writer, after_graph, end, error) && table_finish(&writer->index, error);
}

static Output *create(const WriteJob *job, const char *suffix, Error *error) {
  const char *path = path_with(job->arena, text_of(job->path), suffix, error);
  return path ? publication_create(job->publication, path, error) : NULL;
}

static bool write_bundle(const WriteJob *job, Error *error) {
  BundleWriter writer = {0};
  Buffer graph = {0};
  bool ok = trackable_rewrite(job, &graph, error) &&
            (writer.data = create(job, ".data-00000-of-00001", error)) &&
            (writer.index.output = create(job, ".index", error)) &&
            write_contents(&writer, job, &graph, error);
  table_writer_free(&writer.index);
  buffer_free(&writer.entry);
  buffer_free(&graph);
  return ok;
}

const Writer tf_v2_writer = {
    .option = "tf-v2",
    .holds = holds,
    .name_problem = name_problem,
    .write = write_bundle,
};
