#include "source/source.h"

#include "format/open.h"
#include "source/ref.h"

bool source_init(Source *source, Catalog *catalog, Text argument, bool is_blob,
                 FolderMeaning meaning, Error *error) {
  *source = (Source){.catalog = catalog};
  // The tables that take all of a folder are those that report damage.
  if (meaning == FOLDER_MEANS_ALL) catalog_parse_afresh(catalog);
  if (is_blob) {
    source->blob = argument;
  } else if (is_ref(argument)) {
    source->ref = argument;
  } else {
    Finder finder = {.snapshot = catalog->snapshot, .arena = &source->arena};
    return source_locate(&finder, argument, meaning, &source->locations, error);
  }
  return APPEND(&source->arena, source->locations, (Location){0}, error);
}

void source_free(Source *source) {
  checkpoint_release(source->held);
  arena_free(&source->arena);
  *source = (Source){0};
}

Checkpoint *source_open(Source *source, size_t index, Error *error) {
  const Location *location = &source->locations.items[index];
  Snapshot *snapshot = source->catalog->snapshot;
  if (location->path) return catalog_open(source->catalog, location, error);
  if (!source->held)
    source->held = source->ref.data ? ref_open(snapshot, source->catalog, source->ref, error)
                                    : checkpoint_open_blob(snapshot, source->blob, error);
  if (source->held) source->held->references++;
  return source->held;
}

static Checkpoint *open_only(Source *source, Text argument, Error *error) {
  if (source->locations.count == 1) return source_open(source, 0, error);
  misuse(error, "%s: it matches %zu checkpoints, where one is needed", shown(argument).text,
         source->locations.count);
  return NULL;
}

Checkpoint *source_open_one(Catalog *catalog, Text argument, bool is_blob, Error *error) {
  Source source;
  Checkpoint *checkpoint = NULL;
  if (source_init(&source, catalog, argument, is_blob, FOLDER_MEANS_ONE, error))
    checkpoint = open_only(&source, argument, error);
  source_free(&source);
  if (!checkpoint || checkpoint_is_whole(checkpoint, error)) return checkpoint;
  checkpoint_release(checkpoint);
  return NULL;
}

bool source_find(Source *source, Text file, size_t *first, size_t *end, Error *error) {
  const Locations *locations = &source->locations;
  if (!locations->items[0].path) return true;
  for (size_t i = source->by_name.entries.count; i < locations->count; i++) {
    Text name = text_of(locations->items[i].name);
    if (!name_index_add(&source->by_name, &source->arena, name, i, error)) return false;
  }
  const NameEntry *entry = name_index_find(&source->by_name, file);
  *first = entry ? entry->value : 0;
  *end = entry ? entry->value + 1 : 0;
  return true;
}
