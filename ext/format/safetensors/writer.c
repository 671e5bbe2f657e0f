#include <stdlib.h>

#include "format/safetensors/types.h"
#include "read/content.h"

#define SUFFIX ".safetensors"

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

static uint64_t stored_bytes(const Tensor *tensor) {
  return is_packed(tensor) ? tensor->bytes / 2 : tensor->bytes;
}

// The items of one file.
typedef struct {
  WriteItem *items;
  size_t count;
  uint64_t bytes;
} Shard;

typedef LIST(Shard) Shards;

static Shard shard_of(WriteItem *items, size_t count) {
  Shard shard = {.items = items, .count = count};
  for (size_t i = 0; i < count; i++) shard.bytes += stored_bytes(items[i].tensor);
  return shard;
}

static bool make_header(Shard shard, const Json *metadata, Buffer *header, Error *error) {
  safetensors_start_header(header);
  // A header can't be ended with no member.
  if (metadata->count || shard.count == 0) safetensors_add_metadata_member(header, metadata);
  uint64_t offset = 0;
  for (const WriteItem *item = shard.items; item < shard.items + shard.count; item++) {
    const Tensor *tensor = item->tensor;
    json_write_string(header, item->name);
    buffer_printf(header, ":{\"dtype\":\"%s\",\"shape\":", safetensors_code(tensor->dtype));
    shape_write(header, tensor->shape);
    safetensors_end_entry(header, offset, stored_bytes(tensor));
    offset += stored_bytes(tensor);
  }
  return safetensors_end_header(header, error);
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

bool safetensors_write_items(Output *output, WriteItem *items, size_t count, const Json *metadata,
                             Error *error) {
  qsort(items, count, sizeof *items, compare_items);
  Shard shard = shard_of(items, count);
  Buffer header = {0};
  bool ok = make_header(shard, metadata, &header, error) &&
            output_reserve(output, header.size + shard.bytes, error) &&
            output_write_buffer(output, &header, error);
  buffer_free(&header);
  return ok && items_stream(items, count, write_elements, &(Body){items, output}, error);
}

static bool write_file(const WriteJob *job, const char *path, Shard shard, const Json *metadata,
                       Error *error) {
  Output *output = publication_create(job->publication, path, error);
  return output && safetensors_write_items(output, shard.items, shard.count, metadata, error) &&
         output_close(output, error);
}

static int compare_names(const void *a, const void *b) {
  return text_compare_natural(((const WriteItem *)a)->name, ((const WriteItem *)b)->name);
}

// Layers stay together, and in order. A tensor that is over the limit has a shard to itself.
static bool cut_shards(WriteJob *job, Shards *shards, Error *error) {
  qsort(job->items, job->n_items, sizeof *job->items, compare_names);
  for (WriteItem *item = job->items; item < job->items + job->n_items; item++) {
    uint64_t bytes = stored_bytes(item->tensor);
    bool fits =
        shards->count && shards->items[shards->count - 1].bytes + bytes <= job->max_shard_bytes;
    if (!fits && !APPEND(job->arena, *shards, (Shard){.items = item}, error)) return false;
    shards->items[shards->count - 1].count++;
    shards->items[shards->count - 1].bytes += bytes;
  }
  return shards->count < MAX_SHARDS ||
         fail(error, FAULT_LIMIT, "it would have more shards than the limit of %d", MAX_SHARDS - 1);
}

static bool plan_shards(WriteJob *job, Error *error) {
  Text stem = text_of(job->path);
  if (!text_drop(&stem, SUFFIX)) return misuse(error, "for shards, it must end in " SUFFIX);
  Shards *shards = NEW(job->arena, Shards, 1, error);
  if (!shards || !cut_shards(job, shards, error)) return false;
  job->plan = shards;
  for (size_t i = 0; i < shards->count; i++) {
    const char *path = arena_printf(job->arena, error, "%.*s-%05zu-of-%05zu" SUFFIX, (int)stem.size,
                                    stem.data, i + 1, shards->count);
    if (!path || !APPEND(job->arena, job->files, path, error)) return false;
  }
  job->index = path_with(job->arena, text_of(job->path), ".index.json", error);
  return job->index && APPEND(job->arena, job->files, job->index, error);
}

static bool write_index(const WriteJob *job, const Shards *shards, Error *error) {
  Buffer text = {0};
  buffer_printf(&text, "{\n  \"metadata\": {\n    \"total_size\": %" PRIu64 "\n  },\n",
                shard_of(job->items, job->n_items).bytes);
  const char *before = "  \"weight_map\": {\n    ";
  for (size_t i = 0; i < shards->count; i++)
    for (size_t j = 0; j < shards->items[i].count; j++) {
      buffer_add_text(&text, text_of(before));
      json_write_string(&text, shards->items[i].items[j].name);
      buffer_add_text(&text, TEXT(": "));
      json_write_string(&text, path_base(text_of(job->files.items[i])));
      before = ",\n    ";
    }
  buffer_add_text(&text, TEXT("\n  }\n}\n"));
  Output *output = publication_create(job->publication, job->index, error);
  bool ok = output && output_write_buffer(output, &text, error);
  buffer_free(&text);
  return ok;
}

static bool write_safetensors(const WriteJob *job, Error *error) {
  Json *metadata = json_new(job->arena, json_object(), error);
  if (!metadata || !gather_metadata(job, metadata, job->arena, error)) return false;
  const Shards *shards = job->plan;
  if (!shards)
    return write_file(job, job->path, shard_of(job->items, job->n_items), metadata, error);
  for (size_t i = 0; i < shards->count; i++)
    if (!write_file(job, job->files.items[i], shards->items[i], metadata, error)) return false;
  return write_index(job, shards, error);
}

const Writer safetensors_writer = {
    .option = "safetensors",
    .suffix = SUFFIX,
    .takes_metadata = true,
    .holds = holds,
    .name_problem = name_problem,
    .plan_shards = plan_shards,
    .write = write_safetensors,
};
