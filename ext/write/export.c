#include "write/export.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "format/registry.h"
#include "format/tensorflow/v2.h"
#include "model/object_graph.h"
#include "source/ref.h"

typedef struct {
  Arena *arena;
  Catalog catalog;
  Checkpoint *holder;
  const Writer *writer;
  bool overwrites;
  LIST(WriteItem) items;
  LIST(Checkpoint *) sources;
  NameIndex source_names;
  WriteJob job;
} Export;

static bool read_options(Export *export, json_t *options, Error *error) {
  const char *key;
  json_t *value;
  Text format = {0};
  if (options && !json_is_object(options))
    return misuse(error, "the options must be a JSON object, such as '{\"overwrite\": true}'");
  json_object_foreach(options, key, value) {
    // SQLite has no booleans, so json_object('overwrite', true) gives 1.
    bool is_flag =
        json_is_boolean(value) || (json_is_integer(value) && !(json_integer_value(value) & ~1));
    if (!strcmp(key, "format") && json_is_string(value))
      format = json_text(value);
    else if (!strcmp(key, "overwrite") && is_flag)
      export->overwrites = json_is_true(value) || json_integer_value(value);
    else if (!strcmp(key, "metadata") && json_is_object(value))
      export->job.metadata = value;
    else
      return misuse(error,
                    "the option '%s' is unknown, or has the wrong type: there are format (text), "
                    "overwrite (true or false) and metadata (an object)",
                    shown(text_of(key)).text);
  }
  return (export->writer = writer_for(text_of(export->job.path), format, error)) &&
         (!export->job.metadata || export->writer->takes_metadata ||
          misuse(error, "%s has no place for metadata", export->writer->option));
}

static bool note_source(void *context, Tensor *stored, Error *error) {
  Export *export = context;
  Text name = text_of(stored->owner->name);
  return name_index_find(&export->source_names, name) ||
         (name_index_add(&export->source_names, export->arena, name, 0, error) &&
          APPEND(export->arena, export->sources, stored->owner, error));
}

static bool add_item(void *context, Text name, json_t *ref, Error *error) {
  Export *export = context;
  const Writer *writer = export->writer;
  if (!is_ref(json_text(ref)))
    return misuse(error, "the value for '%s' is not a ref", shown(name).text);
  // Errors in what is computed then name the target, and those in what is stored their source.
  WriteItem item = {.tensor = ref_build(export->holder, &export->catalog, json_text(ref), error)};
  if (!item.tensor) return false;
  if (text_is(item.tensor->name, OBJECT_GRAPH_KEY)) return true;
  const char *problem =
      name.size > MAX_NAME_BYTES ? "is longer than 64 KiB" : writer->name_problem(name);
  if (problem)
    return misuse(error, "%s can't hold the name '%s', which %s", writer->option, shown(name).text,
                  problem);
  if (!writer->holds(item.tensor))
    return misuse(error,
                  "%s can't hold '%s', which is %s%s: convert it with tensor_cast, or leave it out",
                  writer->option, shown(name).text, item.tensor->is_undecoded ? "undecoded " : "",
                  item.tensor->dtype->name);
  return tensor_count_allowed(export->items.count + 1, error) &&
         arena_text(export->arena, name, &item.name, error) &&
         APPEND(export->arena, export->items, item, error) &&
         tensor_each_stored(item.tensor, note_source, export, error);
}

static int compare_items(const void *a, const void *b) {
  return text_compare(((const WriteItem *)a)->name, ((const WriteItem *)b)->name);
}

static bool read_items(Export *export, Text tensors, Error *error) {
  if (!json_each_member(tensors, add_item, export, error))
    return error->fault == FAULT_MALFORMED && !error->blamed &&
           fail_within(error, "the tensors must be json_group_object(name, ref), with names that "
                              "are UTF-8 and not NULL");
  WriteItem *items = export->items.items;
  if (export->items.count == 0) return misuse(error, "there are no tensors to write");
  qsort(items, export->items.count, sizeof *items, compare_items);
  for (size_t i = 1; i < export->items.count; i++)
    if (text_equal(items[i - 1].name, items[i].name))
      return misuse(error, "the name '%s' is repeated", shown(items[i].name).text);
  export->job.items = items;
  export->job.n_items = export->items.count;
  export->job.sources = export->sources.items;
  export->job.n_sources = export->sources.count;
  return true;
}

static bool is_source_file(const Export *export, const struct stat *status) {
  for (size_t i = 0; i < export->sources.count; i++)
    for (size_t j = 0; j < export->sources.items[i]->files.count; j++) {
      const FileStamp *stamp = &export->sources.items[i]->files.items[j]->stamp;
      if (stamp->device == (uint64_t)status->st_dev && stamp->inode == status->st_ino) return true;
    }
  return false;
}

static bool find_replaced(Export *export, Finder *finder, Strings *replaced, Error *error) {
  const char *path = export->job.path;
  if (path_kind(path) == PATH_FOLDER)
    return misuse(error, "it is a folder; give a name in it, such as '%s/model'", path);
  // In any format, since an index of that prefix would hide the new file.
  if (!bundle_list_namesakes(finder, path, replaced, error)) return false;
  for (size_t i = 0; i < replaced->count; i++) {
    struct stat status;
    if (stat(replaced->items[i], &status) || !S_ISREG(status.st_mode))
      return misuse(error, "%s is in the way, and is not a regular file", replaced->items[i]);
    if (is_source_file(export, &status))
      return misuse(error, "the target is one of the sources; write to another name");
  }
  return !replaced->count || export->overwrites ||
         misuse(error, "it exists already; the option '{\"overwrite\": true}' replaces it");
}

// The folder stays locked from the look at what is there until the new files are in place.
static bool publish(Export *export, Error *error) {
  Host *host = export->catalog.host;
  const char *folder = path_with(export->arena, path_folder(text_of(export->job.path)), "", error);
  int lock = folder ? lock_folder(host, folder, error) : -1;
  if (lock < 0) return false;
  Finder finder = {.host = host, .arena = export->arena};
  Publication publication = {.host = host, .arena = export->arena};
  Strings replaced = {0};
  export->job.publication = &publication;
  bool ok = find_replaced(export, &finder, &replaced, error) &&
            export->writer->write(&export->job, error) &&
            publication_commit(&publication, &replaced, error);
  export->job.publication = NULL;
  publication_end(&publication);
  arena_free(&finder.folder.arena);
  close(lock);
  return ok;
}

static bool check_path(Text path, Error *error) {
  if (path.size == 0 || memchr(path.data, 0, path.size) || text_contains(path, "://"))
    return misuse(error, "the target must be a path on this machine");
  if (text_ends(path, "/")) return misuse(error, "it is a folder; give a name in it");
  if (text_trim(path).size != path.size)
    return misuse(error, "the path starts or ends with a space");
  return !(text_ends(path, ".index") || text_ends(path, ".json")) ||
         misuse(error, "name the checkpoint by its prefix, and not by its index");
}

const char *export_checkpoint(Host *host, Text path, Text tensors, Text options, Arena *arena,
                              Error *error) {
  Export export = {.arena = arena, .job.arena = arena};
  catalog_init(&export.catalog, host);
  json_t *parsed = NULL;
  bool ok = check_path(path, error) && (export.job.path = path_clean(arena, path, error)) &&
            (!options.data || (parsed = json_parse(options, error)) ||
             fail_within(error, "the options")) &&
            read_options(&export, parsed, error) &&
            (export.holder = checkpoint_new(host, export.job.path, error)) &&
            read_items(&export, tensors, error) && publish(&export, error);
  if (!ok) error_blame(error, export.job.path ? export.job.path : shown(path).text, (Text){0});
  json_decref(parsed);
  checkpoint_release(export.holder);
  catalog_clear(&export.catalog);
  return ok ? export.job.path : NULL;
}
