#include "write/export.h"

#include "write/items.h"
#include "write/target.h"

typedef struct {
  Text format;
  bool overwrites;
  const Json *metadata;
  uint64_t max_shard_bytes;
} Options;

// SQLite gives 5e9 as a real.
static bool read_size(const Json *value, uint64_t *size) {
  if (json_is(value, JSON_INTEGER) && value->integer > 0) *size = (uint64_t)value->integer;
  if (json_is(value, JSON_REAL) && value->real >= 1 && value->real < (double)INT64_MAX)
    *size = (uint64_t)value->real;
  return *size > 0;
}

static bool read_option(const Json *value, Options *options) {
  if (text_is(value->key, "format")) {
    options->format = json_text(value);
    return json_is(value, JSON_STRING);
  }
  if (text_is(value->key, "metadata")) {
    options->metadata = value;
    return json_is(value, JSON_OBJECT);
  }
  if (text_is(value->key, "max_shard_bytes")) return read_size(value, &options->max_shard_bytes);
  return text_is(value->key, "overwrite") && json_read_flag(value, &options->overwrites);
}

static bool read_options(const Export *export, Options *options, Error *error) {
  const Json *object;
  if (!parse_options(export, &object, error)) return false;
  for (const Json *value = json_first(object); value; value = value->next)
    if (!read_option(value, options))
      return misuse(error,
                    "the option '%s' is unknown, or has the wrong type: there are format (text), "
                    "overwrite (true or false), metadata (an object) and max_shard_bytes (a "
                    "number above 0)",
                    shown(value->key).text);
  return true;
}

static bool name_files(WriteJob *job, Error *error) {
  if (job->max_shard_bytes) return job->writer->plan_shards(job, error);
  if (!job->writer->endings) return APPEND(job->arena, job->files, job->path, error);
  for (const char *const *ending = job->writer->endings; *ending; ending++) {
    const char *path = path_with(job->arena, text_of(job->path), *ending, error);
    if (!path || !APPEND(job->arena, job->files, path, error)) return false;
  }
  return true;
}

static bool export_named(Export *export, Error *error) {
  Options options = {0};
  if (!check_is_permitted(export, export->name, error)) return false;
  if (!read_options(export, &options, error)) return false;
  WriteJob job = {.path = export->name,
                  .metadata = options.metadata,
                  .max_shard_bytes = options.max_shard_bytes,
                  .arena = export->arena};
  job.writer = target_writer(text_of(job.path), options.format, error);
  if (!job.writer) return false;
  if (job.metadata && !job.writer->takes_metadata)
    return misuse(error, "%s has no place for metadata", job.writer->option);
  if (job.max_shard_bytes && !job.writer->plan_shards)
    return misuse(error, "max_shard_bytes is for safetensors, and not %s", job.writer->option);

  job.holder = checkpoint_new(export->catalog->snapshot, job.path, error);
  if (!job.holder) return false;
  bool ok = read_items(export->catalog, export->tensors, NULL, &job, error) &&
            name_files(&job, error) && publish(export, &job, options.overwrites, 0, error);
  checkpoint_release(job.holder);
  if (ok && job.index) export->name = job.index;
  return ok;
}

bool export_checkpoint(Export *export, Error *error) {
  export->name = target_path(export->arena, export->path, error);
  if (export->name && export_named(export, error)) return true;
  error_blame(error, export->name ? export->name : shown_source(export->path).text, (Text){0});
  return false;
}
