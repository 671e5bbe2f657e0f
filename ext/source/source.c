#include "source/source.h"

#include "format/open.h"
#include "format/registry.h"
#include "source/ref.h"

static bool locate_all(Source *source, Text argument, FolderMeaning meaning, Error *error) {
  Finder finder = {.snapshot = source->catalog->snapshot, .arena = &source->arena};
  if (!source_locate(&finder, argument, meaning, &source->locations, error)) return false;
  if (meaning == FOLDER_MEANS_ONE) return true;
  source->steps = steps_sort(&source->arena, &source->locations, error);
  return source->steps;
}

bool source_init(Source *source, Catalog *catalog, Text argument, bool is_blob,
                 FolderMeaning meaning, Error *error) {
  *source = (Source){.catalog = catalog};
  // The tables that take all of a folder are those that report damage.
  if (meaning != FOLDER_MEANS_ONE) catalog_parse_afresh(catalog);
  if (is_blob) {
    source->blob = argument;
  } else if (is_ref(argument)) {
    source->ref = argument;
  } else {
    return locate_all(source, argument, meaning, error);
  }
  return APPEND(&source->arena, source->locations, (Location){0}, error);
}

void source_free(Source *source) {
  contents_release(&source->held);
  arena_free(&source->arena);
  *source = (Source){0};
}

static bool hold_ref_or_blob(Source *source, Error *error) {
  if (source->ref.data) {
    Ref *ref = ref_open(source->catalog, source->ref, error);
    if (ref) source->held = contents_of_ref(ref);
  } else {
    Checkpoint *checkpoint = checkpoint_open_blob(source->catalog->snapshot, source->blob, error);
    if (checkpoint) source->held = contents_of_checkpoint(checkpoint);
  }
  return contents_are_open(&source->held);
}

// Once two checkpoints have been opened in a row, more are likely to follow.
static void expect_following(Source *source, size_t index) {
  enum { MOST_EXPECTED = 32 };
  bool is_in_a_row = index > 0 && index == source->next;
  source->next = index + 1;
  if (!is_in_a_row || index < source->expected_end) return;
  const char *paths[MOST_EXPECTED];
  size_t count = min_u64(source->locations.count - index, MOST_EXPECTED);
  for (size_t i = 0; i < count; i++) paths[i] = source->locations.items[index + i].path;
  Strings following = {.items = paths, .count = count};
  shards_expect(source->catalog->snapshot, &following, 0);
  tails_expect(source->catalog->snapshot, &following);
  source->expected_end = index + count;
}

bool source_open(Source *source, size_t index, Contents *contents, Error *error) {
  const Location *location = &source->locations.items[index];
  if (location->path) {
    expect_following(source, index);
    Checkpoint *checkpoint = catalog_open(source->catalog, location, error);
    if (checkpoint) *contents = contents_of_checkpoint(checkpoint);
    return checkpoint;
  }
  if (!contents_are_open(&source->held) && !hold_ref_or_blob(source, error)) return false;
  *contents = contents_share(&source->held);
  return true;
}

static bool open_only_one(Source *source, Text argument, Contents *contents, Error *error) {
  if (source->locations.count != 1)
    return misuse(error, "%s: it matches %zu checkpoints, where one is needed",
                  shown_source(argument).text, source->locations.count);
  if (!source_open(source, 0, contents, error)) return false;
  if (contents_are_whole(contents, error)) return true;
  contents_release(contents);
  return false;
}

bool source_open_one(Catalog *catalog, Text argument, bool is_blob, Contents *contents,
                     Error *error) {
  Source source;
  bool ok = source_init(&source, catalog, argument, is_blob, FOLDER_MEANS_ONE, error) &&
            open_only_one(&source, argument, contents, error);
  source_free(&source);
  return ok;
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

bool is_named_as_checkpoint(const char *path) { return format_suggested_by(text_of(path)); }
