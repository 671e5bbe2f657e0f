// Writes a V2 bundle of one shard.
#include <assert.h>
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

// Where an item's bytes have gone.
typedef struct {
  uint64_t size;
  uint32_t sum;
} Written;

typedef struct {
  Arena *arena;
  Output *data;
  Written *written;     // for each item
  Written *current;     // that of the first item in what is being written
  LIST(Record) records; // for the index
  Buffer scratch;
} BundleWriter;

// A variant can't be decoded, but one that is framed for a bundle can be copied.
static bool holds(const Tensor *tensor) {
  if (tensor->dtype == DTYPE(VARIANT)) return tensor->n_pieces == 1 && tensor->pieces->has_crc;
  return tensor_has_values(tensor) && tf_type_of(tensor->dtype);
}

static const char *name_problem(Text name) {
  if (name.size == 0) return "is empty";
  // The keys of slices start with a NUL.
  return *name.data == '\0' || text_is(name, OBJECT_GRAPH_KEY) ? "is reserved" : NULL;
}

static bool write_listed(void *context, size_t index, const void *bytes, size_t size,
                         Error *error) {
  BundleWriter *writer = context;
  Written *written = writer->current + index;
  written->sum = checksum_extend(CHECKSUM_CRC32C, written->sum, bytes, size);
  written->size += size;
  return output_write(writer->data, bytes, size, error);
}

static bool write_strings(BundleWriter *writer, Tensor *tensor, Error *error) {
  uint64_t start = writer->data->position;
  if (!bundle_frame_strings(tensor, output_write, writer->data, &writer->current->sum, error))
    return false;
  writer->current->size = writer->data->position - start;
  return true;
}

// Its checksum is not that of its bytes as they are stored, so the old one is kept.
static bool write_variants(BundleWriter *writer, Tensor *tensor, Error *error) {
  *writer->current = (Written){tensor->pieces->size, crc_unmask(tensor->pieces->crc)};
  return tensor_stream_stored(tensor, output_write, writer->data, error);
}

// Neighbouring tensors of numbers go through the engine together.
static bool write_data(BundleWriter *writer, const WriteJob *job, Error *error) {
  for (size_t first = 0, end; first < job->n_items; first = end) {
    writer->current = &writer->written[first];
    for (end = first; end < job->n_items && dtype_is_number(job->items[end].tensor->dtype);) end++;
    Tensor *tensor = job->items[first].tensor;
    bool ok;
    if (end > first) {
      ok = items_stream(job->items + first, end - first, write_listed, writer, error);
    } else {
      end++;
      ok = tensor->dtype == DTYPE(STRING) ? write_strings(writer, tensor, error)
                                          : write_variants(writer, tensor, error);
    }
    if (!ok) return false;
  }
  return true;
}

static bool add_record(BundleWriter *writer, Text key, const void *message, Error *error) {
  Record record = {.key = key};
  writer->scratch.size = 0;
  message_pack(&writer->scratch, message);
  return buffer_ok(&writer->scratch, error) &&
         arena_text(writer->arena, buffer_text(&writer->scratch), &record.value, error) &&
         APPEND(writer->arena, writer->records, record, error);
}

static bool add_entries(BundleWriter *writer, const WriteItem *item, uint64_t offset,
                        Written written, Error *error) {
  Arena arena = {0};
  Tf__BundleEntryProto entry = TF__BUNDLE_ENTRY_PROTO__INIT;
  entry.dtype = tf_type_of(item->tensor->dtype)->number;
  entry.offset = (int64_t)offset;
  entry.size = (int64_t)written.size;
  entry.crc32c = crc_mask(written.sum);
  entry.shape = tf_shape_message(&arena, item->tensor->shape, error);
  bool ok = entry.shape && add_record(writer, item->name, &entry, error);
  if (ok && item->alias.data) ok = add_record(writer, item->alias, &entry, error);
  arena_free(&arena);
  return ok;
}

static bool describe_items(BundleWriter *writer, const WriteJob *job, Error *error) {
  uint64_t offset = 0;
  for (size_t i = 0; i < job->n_items; i++) {
    if (!add_entries(writer, &job->items[i], offset, writer->written[i], error)) return false;
    offset += writer->written[i].size;
  }
  assert(offset == writer->data->position);
  return true;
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
  if (!writer.data) return false;
  writer.written = NEW(job.arena, Written, job.n_items, error);
  bool ok = writer.written && write_data(&writer, &job, error);
  ok = ok && describe_items(&writer, &job, error);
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
