#include <stdlib.h>

#include "format/formats.h"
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
  return !is_utf8(name)                            ? "is not UTF-8"
         : text_is(name, SAFETENSORS_METADATA_KEY) ? "is reserved"
                                                   : NULL;
}

// A key on which the sources disagree is set to null, to be dropped.
static bool merge_metadata(json_t *merged, Checkpoint *source, Error *error) {
  json_t *own = json_object();
  if (!own) return fail_memory(error);
  bool ok = true;
  if (source->format == &safetensors_format)
    ok = safetensors_format.add_metadata(source, own, error);
  else if (source->format->framework)
    ok = json_put(own, FRAMEWORK_KEY, json_string(source->format->framework), error);
  const char *key;
  json_t *value;
  json_object_foreach(own, key, value) {
    const json_t *earlier = json_object_get(merged, key);
    bool agrees = json_is_string(value) && (!earlier || json_equal(earlier, value));
    ok = ok && json_put(merged, key, agrees ? json_incref(value) : json_null(), error);
  }
  json_decref(own);
  return ok;
}

// The user's metadata replaces the sources', but for the framework, unless it is none at all.
static bool gather_metadata(const WriteJob *job, json_t *merged, Error *error) {
  if (job->metadata && json_object_size(job->metadata) == 0) return true;
  for (size_t i = 0; i < job->n_sources; i++)
    if (!merge_metadata(merged, job->sources[i], error)) return false;
  const char *key;
  json_t *value;
  void *next;
  json_object_foreach_safe(merged, next, key, value) {
    bool is_replaced = job->metadata && strcmp(key, FRAMEWORK_KEY) != 0;
    if (json_is_null(value) || is_replaced) json_object_del(merged, key);
  }
  json_object_foreach(job->metadata, key, value) {
    if (!json_is_string(value))
      return misuse(error, "safetensors metadata holds only text, which '%s' is not",
                    shown(text_of(key)).text);
    if (!json_put(merged, key, json_incref(value), error)) return false;
  }
  return true;
}

static bool add_metadata(const WriteJob *job, Buffer *header, Error *error) {
  json_t *metadata = json_object();
  if (!metadata) return fail_memory(error);
  bool ok = gather_metadata(job, metadata, error);
  if (ok && json_object_size(metadata)) {
    buffer_add_text(header, TEXT("\"" SAFETENSORS_METADATA_KEY "\":"));
    ok = json_write(header, json_incref(metadata), error);
    buffer_add_byte(header, ',');
  }
  json_decref(metadata);
  return ok;
}

static bool make_header(const WriteJob *job, Buffer *header, Error *error) {
  buffer_add_le(header, 0, SAFETENSORS_LENGTH_BYTES);
  buffer_add_byte(header, '{');
  if (!add_metadata(job, header, error)) return false;
  uint64_t offset = 0;
  for (const WriteItem *item = job->items; item < job->items + job->n_items; item++) {
    const Tensor *tensor = item->tensor;
    uint64_t end = offset + (is_packed(tensor) ? tensor->bytes / 2 : tensor->bytes);
    if (!json_write(header, json_of_text(item->name), error)) return false;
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

static bool write_packed(void *output, const void *elements, size_t count, Error *error) {
  const uint8_t *nibbles = elements;
  for (size_t i = 0; i < count; i += 2)
    if (!output_write(output, &(uint8_t){(uint8_t)(nibbles[i] | nibbles[i + 1] << 4)}, 1, error))
      return false;
  return true;
}

static unsigned alignment(const Dtype *dtype) { return dtype->block > 1 ? 1 : dtype->size; }

// The widest elements come first, so that all are aligned with no gaps, which the format forbids.
static int compare_items(const void *first, const void *second) {
  const WriteItem *a = first, *b = second;
  int order = (int)alignment(b->tensor->dtype) - (int)alignment(a->tensor->dtype);
  return order ? order : text_compare(a->name, b->name);
}

static bool write_safetensors(const WriteJob *job, Error *error) {
  qsort(job->items, job->n_items, sizeof *job->items, compare_items);
  Buffer header = {0};
  Output *output = make_header(job, &header, error)
                       ? publication_create(job->publication, job->path, error)
                       : NULL;
  bool ok = output && output_write_buffer(output, &header, error);
  buffer_free(&header);
  for (size_t i = 0; ok && i < job->n_items; i++)
    ok =
        tensor_stream(job->items[i].tensor,
                      is_packed(job->items[i].tensor) ? write_packed : output_write, output, error);
  return ok;
}

const Writer safetensors_writer = {
    .option = "safetensors",
    .suffix = ".safetensors",
    .takes_metadata = true,
    .holds = holds,
    .name_problem = name_problem,
    .write = write_safetensors,
};
