#include "write/items.h"

#include <stdlib.h>

#include "model/object_graph.h"
#include "source/ref.h"

typedef struct {
  Catalog *catalog;
  WriteJob *job;
  LIST(WriteItem) items;
  LIST(Checkpoint *) sources;
  NameIndex source_names;
} Gathering;

static bool add_source(Gathering *gathering, Checkpoint *source, Error *error) {
  Arena *arena = gathering->job->arena;
  Text name = text_of(source->name);
  if (name_index_find(&gathering->source_names, name)) return true;
  return name_index_add(&gathering->source_names, arena, name, 0, error) &&
         APPEND(arena, gathering->sources, source, error);
}

static bool note_source(void *gathering, Tensor *stored, Error *error) {
  return add_source(gathering, stored->owner, error);
}

bool check_is_held(const Writer *writer, Text name, const Tensor *tensor, Error *error) {
  const char *problem =
      name.size > MAX_NAME_BYTES ? "is longer than 64 KiB" : writer->name_problem(name);
  if (problem)
    return misuse(error, "%s can't hold the name '%s', which %s", writer->option, shown(name).text,
                  problem);
  if (tensor->quantization)
    return misuse(error,
                  "%s can't hold the scale of '%s', which is %s: write its real values with "
                  "tensor_cast(ref, 'float32'), or leave it out",
                  writer->option, shown(name).text, tensor->dtype->name);
  if (writer->holds(tensor)) return true;
  return misuse(error,
                "%s can't hold '%s', which is %s%s: convert it with tensor_cast, or leave it out",
                writer->option, shown(name).text, tensor->is_undecoded ? "undecoded " : "",
                tensor->dtype->name);
}

static bool add_item(void *context, Text name, const Json *ref, Error *error) {
  Gathering *gathering = context;
  WriteJob *job = gathering->job;
  if (!is_ref(json_text(ref)))
    return misuse(error, "the value for '%s' is not a ref", shown(name).text);
  // Errors in what is computed then name the target, and those in what is stored their source.
  Tensor *tensor = ref_build(job->holder, gathering->catalog, json_text(ref), error);
  if (!tensor || !tensor_each_stored(tensor, note_source, gathering, error)) return false;
  // An object graph is never copied. It makes its checkpoint a source, whose graph is rewritten.
  if (job->writer && text_is(tensor->name, OBJECT_GRAPH_KEY)) return true;

  if (job->writer && !check_is_held(job->writer, name, tensor, error)) return false;
  if (!tensor_count_allowed(gathering->items.count + 1, error)) return false;
  WriteItem item = {.tensor = tensor};
  return arena_text(job->arena, name, &item.name, error) &&
         APPEND(job->arena, gathering->items, item, error);
}

static int compare_items(const void *a, const void *b) {
  return text_compare(((const WriteItem *)a)->name, ((const WriteItem *)b)->name);
}

bool read_items(Catalog *catalog, Text tensors, Checkpoint *base, WriteJob *job, Error *error) {
  Gathering gathering = {.catalog = catalog, .job = job};
  if (base && !add_source(&gathering, base, error)) return false;
  if (!json_each_member(tensors, add_item, &gathering, error)) {
    if (error->fault == FAULT_MALFORMED && !error->blamed)
      error_wrap(error, "the tensors must be json_group_object(name, ref), with names that are "
                        "UTF-8 and not NULL");
    return false;
  }
  job->items = gathering.items.items;
  job->n_items = gathering.items.count;
  job->sources = gathering.sources.items;
  job->n_sources = gathering.sources.count;
  if (job->n_items == 0) return misuse(error, "there are no tensors to write");

  qsort(job->items, job->n_items, sizeof *job->items, compare_items);
  for (size_t i = 1; i < job->n_items; i++)
    if (text_equal(job->items[i - 1].name, job->items[i].name))
      return misuse(error, "the name '%s' is repeated", shown(job->items[i].name).text);
  return true;
}
