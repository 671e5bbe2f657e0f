#include <stdlib.h>

#include "format/safetensors/types.h"
#include "read/content.h"

enum { LARGEST_HEADER = 100000000 }; // that the safetensors library opens

// transformers refuses a file whose metadata lacks it.
#define FRAMEWORK_KEY "format"

static bool is_packed(const Tensor *tensor) { return tensor->dtype == DTYPE(FLOAT4_E2M1FN); }

static bool holds(const Tensor *tensor) {
  return tensor_has_values(tensor) && safetensors_code(tensor->dtype) &&
         !(is_packed(tensor) && tensor->elements % 2);
}

static const char *name_problem(Text name) {
  if (!is_utf8(name)) return "is not UTF-8";
  return text_is(name, SAFETENSORS_METADATA_KEY) ? "is reserved" : NULL;
}

// A key on which the sources disagree is set to null, to be dropped.
static bool merge_metadata(Json *merged, Checkpoint *source, Arena *scratch, Error *error) {
  Json *own = json_new(scratch, json_object(), error);
  if (!own) return false;
  const char *framework = source->format->framework;
  if (source->format == &safetensors_format) {
    if (!safetensors_format.add_metadata(source, own, error)) return false;
  } else if (framework) {
    if (!json_put(own, FRAMEWORK_KEY, json_string(text_of(framework)), error)) return false;
  }
  for (const Json *value = json_first(own); value; value = value->next) {
    const Json *earlier = json_get_at(merged, value->key);
    bool agrees = value->kind == JSON_STRING;
    if (agrees && earlier)
      agrees = earlier->kind == JSON_STRING && text_equal(earlier->string, value->string);
    if (!json_put_at(merged, value->key, agrees ? *value : json_null(), error)) return false;
  }
  return true;
}

// The user's metadata replaces the sources', but for the framework, unless it is none at all.
static bool gather_metadata(const WriteJob *job, Json *metadata, Arena *scratch, Error *error) {
  if (job->metadata && job->metadata->count == 0) return true;
  Json *merged = json_new(scratch, json_object(), error);
  if (!merged) return false;
  for (size_t i = 0; i < job->n_sources; i++)
    if (!merge_metadata(merged, job->sources[i], scratch, error)) return false;
  for (const Json *value = json_first(merged); value; value = value->next) {
    bool is_replaced = job->metadata && !text_is(value->key, FRAMEWORK_KEY);
    if (value->kind == JSON_NULL || is_replaced) continue;
    if (!json_put_at(metadata, value->key, *value, error)) return false;
  }
  for (const Json *value = json_first(job->metadata); value; value = value->next) {
    if (value->kind != JSON_STRING)
      return misuse(error, "safetensors metadata holds only text, which '%s' is not",
                    shown(value->key).text);
    if (!json_put_at(metadata, value->key, *value, error)) return false;
  }
  return true;
}

static bool add_metadata(const WriteJob *job, Buffer *header, Error *error) {
  Arena scratch = {0};
  Json *metadata = json_new(&scratch, json_object(), error);
  bool ok = metadata && gather_metadata(job, metadata, &scratch, error);
  if (ok && metadata->count) {
    buffer_add_text(header, TEXT("\"" SAFETENSORS_METADATA_KEY "\":"));
    json_write(header, metadata);
    buffer_add_byte(header, ',');
  }
  arena_free(&scratch);
  return ok;
}

static uint64_t stored_bytes(const Tensor *tensor) {
  return is_packed(tensor) ? tensor->bytes / 2 : tensor->bytes;
}

static bool make_header(const WriteJob *job, Buffer *header, Error *error) {
  buffer_add_le(header, 0, SAFETENSORS_LENGTH_BYTES);
  buffer_add_byte(header, '{');
  if (!add_metadata(job, header, error)) return false;
  uint64_t offset = 0;
  for (const WriteItem *item = job->items; item < job->items + job->n_items; item++) {
    const Tensor *tensor = item->tensor;
    uint64_t end = offset + stored_bytes(tensor);
    json_write_string(header, item->name);
    buffer_printf(header, ":{\"dtype\":\"%s\",\"shape\":", safetensors_code(tensor->dtype));
    shape_write(header, tensor->shape);
    buffer_printf(header, ",\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}%c", offset, end,
                  item + 1 < job->items + job->n_items ? ',' : '}');
    offset = end;
  }
  while (!header->failed && header->size % 8) buffer_add_byte(header, ' ');
  if (!buffer_ok(header, error)) return false;
  uint64_t size = header->size - SAFETENSORS_LENGTH_BYTES;
  memcpy(header->data, &size, sizeof size);
  return size <= LARGEST_HEADER ||
         fail(error, FAULT_LIMIT, "its header would pass safetensors' limit of 100 MB");
}

typedef struct {
  const WriteItem *items;
  Output *output;
} Body;

// Two elements to a byte, the first in the low bits. Chunks have even lengths.
static bool write_packed(Output *output, const uint8_t *nibbles, size_t count, Error *error) {
  uint8_t packed[4096];
  for (size_t at = 0; at < count; at += 2 * sizeof packed) {
    size_t size = min_u64((count - at) / 2, sizeof packed);
    for (size_t i = 0; i < size; i++)
      packed[i] = (uint8_t)(nibbles[at + 2 * i] | nibbles[at + 2 * i + 1] << 4);
    if (!output_write(output, packed, size, error)) return false;
  }
  return true;
}

static bool write_elements(void *context, size_t index, const void *bytes, size_t size,
                           Error *error) {
  const Body *body = context;
  if (is_packed(body->items[index].tensor)) return write_packed(body->output, bytes, size, error);
  return output_write(body->output, bytes, size, error);
}

static unsigned alignment(const Dtype *dtype) { return dtype->block > 1 ? 1 : dtype->size; }

// The widest elements come first, so that all are aligned with no gaps, which the format forbids.
static int compare_items(const void *first, const void *second) {
  const WriteItem *a = first, *b = second;
  int order = (int)alignment(b->tensor->dtype) - (int)alignment(a->tensor->dtype);
  return order ? order : text_compare(a->name, b->name);
}

static uint64_t file_bytes(const WriteJob *job, const Buffer *header) {
  uint64_t size = header->size;
  for (size_t i = 0; i < job->n_items; i++) size += stored_bytes(job->items[i].tensor);
  return size;
}

static bool write_safetensors(const WriteJob *job, Error *error) {
  qsort(job->items, job->n_items, sizeof *job->items, compare_items);
  Buffer header = {0};
  bool ok = make_header(job, &header, error);
  Body body = {job->items, ok ? publication_create(job->publication, job->path, error) : NULL};
  ok = body.output && output_reserve(body.output, file_bytes(job, &header), error);
  ok = ok && output_write_buffer(body.output, &header, error);
  buffer_free(&header);
  return ok && items_stream(job->items, job->n_items, write_elements, &body, error);
}

const Writer safetensors_writer = {
    .option = "safetensors",
    .suffix = ".safetensors",
    .takes_metadata = true,
    .holds = holds,
    .name_problem = name_problem,
    .write = write_safetensors,
};
