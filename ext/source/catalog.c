#include "source/catalog.h"

#include "format/open.h"
#include "source/locate.h"

enum { KEPT_BYTES = 128 * MIB, ALWAYS_KEPT = 4 };

typedef struct CatalogEntry {
  Checkpoint *checkpoint; // NULL once it has been evicted
  uint64_t bytes;
  TAILQ_ENTRY(CatalogEntry) link;
} Entry;

void catalog_init(Catalog *catalog, Snapshot *snapshot) {
  *catalog = (Catalog){.snapshot = snapshot};
  TAILQ_INIT(&catalog->open);
}

void catalog_clear(Catalog *catalog) {
  for (size_t i = 0; i < catalog->entries.count; i++)
    checkpoint_release(catalog->entries.items[i]->checkpoint);
  arena_free(&catalog->arena);
  catalog_init(catalog, catalog->snapshot);
}

static Entry *find(const Catalog *catalog, const char *name) {
  const NameEntry *found = name_index_find(&catalog->names, text_of(name));
  return found ? catalog->entries.items[found->value] : NULL;
}

static Checkpoint *lend(Catalog *catalog, Entry *entry) {
  TAILQ_REMOVE(&catalog->open, entry, link);
  TAILQ_INSERT_TAIL(&catalog->open, entry, link);
  entry->checkpoint->references++;
  return entry->checkpoint;
}

static void evict(Catalog *catalog, Entry *entry) {
  TAILQ_REMOVE(&catalog->open, entry, link);
  checkpoint_release(entry->checkpoint);
  entry->checkpoint = NULL;
  catalog->bytes -= entry->bytes;
  catalog->n_open--;
}

void catalog_forget(Catalog *catalog, FileIdentity file) {
  for (size_t i = 0; i < catalog->entries.count; i++) {
    Entry *entry = catalog->entries.items[i];
    if (entry->checkpoint && checkpoint_has_file(entry->checkpoint, file)) evict(catalog, entry);
  }
}

// Evicting one that is in use would free nothing, so it goes to the back instead.
static void make_room(Catalog *catalog) {
  for (int tries = 0; tries < 64 && catalog->bytes > KEPT_BYTES && catalog->n_open >= ALWAYS_KEPT;
       tries++) {
    Entry *oldest = TAILQ_FIRST(&catalog->open);
    if (oldest->checkpoint->references == 1) {
      evict(catalog, oldest);
    } else {
      TAILQ_REMOVE(&catalog->open, oldest, link);
      TAILQ_INSERT_TAIL(&catalog->open, oldest, link);
    }
  }
}

static Entry *add_entry(Catalog *catalog, Text name, Error *error) {
  Arena *arena = &catalog->arena;
  Entry *entry = NEW(arena, Entry, 1, error);
  return entry && arena_text(arena, name, &name, error) &&
                 APPEND(arena, catalog->entries, entry, error) &&
                 name_index_add(&catalog->names, arena, name, catalog->entries.count - 1, error)
             ? entry
             : NULL;
}

Checkpoint *catalog_open(Catalog *catalog, const Location *location, Error *error) {
  Entry *entry = find(catalog, location->name);
  if (!entry && !(entry = add_entry(catalog, text_of(location->name), error))) return NULL;
  if (!entry->checkpoint) {
    make_room(catalog);
    if (!(entry->checkpoint = checkpoint_open(catalog->snapshot, location, error))) return NULL;
    catalog->bytes += entry->bytes = entry->checkpoint->arena.size;
    catalog->n_open++;
    TAILQ_INSERT_TAIL(&catalog->open, entry, link);
  }
  return lend(catalog, entry);
}

Checkpoint *catalog_open_named(Catalog *catalog, const char *name, Error *error) {
  Entry *entry = find(catalog, name);
  if (entry && entry->checkpoint) return lend(catalog, entry);
  Arena arena = {0};
  Finder finder = {.snapshot = catalog->snapshot, .arena = &arena};
  Location location;
  bool is_there =
      locate_path(&finder, name, &location, error) &&
      (location.name || fail(error, FAULT_MISSING_SHARD, "%s: this checkpoint is missing", name));
  Checkpoint *checkpoint = is_there ? catalog_open(catalog, &location, error) : NULL;
  arena_free(&arena);
  return checkpoint;
}
