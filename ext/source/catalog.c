#include "source/catalog.h"

#include <assert.h>

#include "format/open.h"
#include "source/search.h"

#define FIRST_BUDGET (128 * MIB)
#define LARGEST_BUDGET (2 * GIB)

enum {
  FEWEST_OPEN = 4,      // however large they are
  CYCLE_EVICTIONS = 2,  // of one checkpoint, show that the statement goes round and round
  MOST_CANDIDATES = 64, // that are considered for eviction at a time
};

typedef struct CatalogEntry {
  Parsed parsed;  // its `checkpoint` is NULL once it has been closed
  uint64_t bytes; // when it was last lent
  unsigned n_evictions;
  TAILQ_ENTRY(CatalogEntry) link;
} Entry;

void catalog_init(Catalog *catalog, Snapshot *snapshot) {
  *catalog = (Catalog){.snapshot = snapshot, .budget = FIRST_BUDGET};
  TAILQ_INIT(&catalog->open);
}

void catalog_clear(Catalog *catalog) {
  Entry *entry;
  TAILQ_FOREACH(entry, &catalog->open, link) {
    if (catalog->keeper)
      keeper_put(catalog->keeper, entry->parsed);
    else
      checkpoint_release(entry->parsed.checkpoint);
  }
  arena_free(&catalog->arena);
  catalog_init(catalog, catalog->snapshot);
}

static void close_entry(Catalog *catalog, Entry *entry) {
  TAILQ_REMOVE(&catalog->open, entry, link);
  checkpoint_release(entry->parsed.checkpoint);
  entry->parsed = (Parsed){0};
  catalog->bytes -= entry->bytes;
  catalog->n_open--;
}

void catalog_forget(Catalog *catalog, FileIdentity file) {
  for (size_t i = 0; i < catalog->entries.count; i++) {
    Entry *entry = catalog->entries.items[i];
    const Checkpoint *checkpoint = entry->parsed.checkpoint;
    if (checkpoint && checkpoint_has_file(checkpoint, file)) close_entry(catalog, entry);
  }
}

void catalog_parse_afresh(Catalog *catalog) {
  if (catalog->parses_afresh) return;
  catalog->parses_afresh = true;
  for (size_t i = 0; i < catalog->entries.count; i++)
    if (catalog->entries.items[i]->parsed.was_kept) close_entry(catalog, catalog->entries.items[i]);
}

static void move_to_back(Catalog *catalog, Entry *entry) {
  TAILQ_REMOVE(&catalog->open, entry, link);
  TAILQ_INSERT_TAIL(&catalog->open, entry, link);
}

static void make_room(Catalog *catalog) {
  for (int i = 0; i < MOST_CANDIDATES; i++) {
    if (catalog->bytes <= catalog->budget || catalog->n_open < FEWEST_OPEN) return;
    Entry *oldest = TAILQ_FIRST(&catalog->open);
    assert(oldest->parsed.checkpoint);
    // To evict one that is in use would free nothing.
    if (oldest->parsed.checkpoint->references > 1) {
      move_to_back(catalog, oldest);
    } else {
      close_entry(catalog, oldest);
      oldest->n_evictions++;
    }
  }
}

static bool take_or_parse(Catalog *catalog, const Location *location, Parsed *parsed,
                          Error *error) {
  bool may_take = catalog->keeper && !catalog->parses_afresh;
  if (may_take && keeper_take(catalog->keeper, catalog->snapshot, location, parsed)) return true;
  *parsed = (Parsed){.claimant = location->format, .parsed_at = time(NULL)};
  parsed->checkpoint = checkpoint_open(catalog->snapshot, location, error);
  return parsed->checkpoint;
}

static bool open_entry(Catalog *catalog, Entry *entry, const Location *location, Error *error) {
  // A pass or two over many checkpoints needs little memory. The inner side of a join makes a pass
  // for each row, and would parse them all each time unless they all fit.
  if (entry->n_evictions >= CYCLE_EVICTIONS)
    catalog->budget = min_u64(catalog->budget + entry->bytes, LARGEST_BUDGET);
  make_room(catalog);
  if (!take_or_parse(catalog, location, &entry->parsed, error)) return false;
  entry->bytes = 0;
  catalog->n_open++;
  TAILQ_INSERT_TAIL(&catalog->open, entry, link);
  return true;
}

static Checkpoint *lend(Catalog *catalog, Entry *entry) {
  Checkpoint *checkpoint = entry->parsed.checkpoint;
  // It grows as its indexes and variables are made.
  catalog->bytes += checkpoint->arena.size - entry->bytes;
  entry->bytes = checkpoint->arena.size;
  move_to_back(catalog, entry);
  checkpoint->references++;
  return checkpoint;
}

static Entry *find_entry(const Catalog *catalog, const char *name) {
  const NameEntry *found = name_index_find(&catalog->names, text_of(name));
  return found ? catalog->entries.items[found->value] : NULL;
}

static Entry *add_entry(Catalog *catalog, const char *name, Error *error) {
  Arena *arena = &catalog->arena;
  Entry *entry = NEW(arena, Entry, 1, error);
  Text key;
  if (!entry || !arena_text(arena, text_of(name), &key, error)) return NULL;
  size_t place = catalog->entries.count;
  if (!APPEND(arena, catalog->entries, entry, error)) return NULL;
  return name_index_add(&catalog->names, arena, key, place, error) ? entry : NULL;
}

Checkpoint *catalog_open(Catalog *catalog, const Location *location, Error *error) {
  Entry *entry = find_entry(catalog, location->name);
  if (!entry) entry = add_entry(catalog, location->name, error);
  if (!entry) return NULL;
  if (!entry->parsed.checkpoint && !open_entry(catalog, entry, location, error)) return NULL;
  return lend(catalog, entry);
}

// A checkpoint that is a folder is named by it. So such a name is from a ref of version 1, which
// knew the file alone, as it did a rank's file that holds one tensor.
static bool is_file_of_folder(Snapshot *snapshot, const char *name, const Location *location) {
  if (!strcmp(name, location->name)) return false;
  return snapshot_status(snapshot, location->name).kind == PATH_FOLDER &&
         snapshot_status(snapshot, name).kind == PATH_FILE;
}

static bool locate_named(Finder *finder, const char *name, Location *location, Error *error) {
  // A ref is text, which anyone may have written.
  if (is_url(text_of(name)))
    name = storage_take_path(finder->snapshot->storage, finder->arena, text_of(name), error);
  if (!name) return false;
  bool ok = locate_path(finder, name, location, error);
  if (ok && !location->name)
    ok = fail(error, FAULT_MISSING_SHARD, "%s: this checkpoint is missing", name);
  if (ok && is_file_of_folder(finder->snapshot, name, location))
    *location = (Location){.name = name, .path = name};
  return snapshot_vouch(finder->snapshot, ok, error);
}

Checkpoint *catalog_open_named(Catalog *catalog, const char *name, Error *error) {
  Entry *entry = find_entry(catalog, name);
  if (entry && entry->parsed.checkpoint) return lend(catalog, entry);
  Arena arena = {0};
  Finder finder = {.snapshot = catalog->snapshot, .arena = &arena};
  Location location;
  Checkpoint *checkpoint = NULL;
  if (locate_named(&finder, name, &location, error))
    checkpoint = catalog_open(catalog, &location, error);
  arena_free(&arena);
  return checkpoint;
}
