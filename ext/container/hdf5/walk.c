#include "container/hdf5/walk.h"

#include <stdlib.h>

#include "base/bounds.h"
#include "container/hdf5/btree.h"

enum {
  // Flags of a link. The lowest two give the width of its name's size.
  LINK_HAS_ORDER = 0x04,
  LINK_HAS_TYPE = 0x08,
  LINK_HAS_CHARSET = 0x10,
  HARD_LINK = 0,
  SYMBOL_IS_SOFT_LINK = 2,
};

typedef struct {
  Text path;
  uint64_t address;
} Link;

typedef struct {
  Hdf5 *file;
  Hdf5Visitor *visit_group, *visit_dataset;
  void *context;
  LIST(Link) pending; // the last is next
  NameIndex seen;     // addresses: hard links give an object several names, and make cycles
  Text group;         // the path of the one whose links are being read
  Text names;         // its local heap, if it is a symbol table
} Walk;

static bool add_link(Walk *walk, Text name, uint64_t address, Error *error) {
  if (name.size == 0 || memchr(name.data, '/', name.size) || memchr(name.data, 0, name.size))
    return malformed(error, "it has a link with the impossible name '%s'", shown(name).text);
  if (walk->group.size + name.size >= MAX_NAME_BYTES)
    return fail(error, FAULT_LIMIT, "a path in it is longer than the limit of 64 KiB");
  Arena *arena = &walk->file->lasting;
  const char *path = arena_printf(arena, error, "%s%s%.*s", walk->group.data,
                                  walk->group.size ? "/" : "", (int)name.size, name.data);
  return path && APPEND(arena, walk->pending, ((Link){text_of(path), address}), error);
}

static bool add_link_message(Walk *walk, Fields body, Error *error) {
  uint64_t version = fields_number(&body, 1);
  if (version != 1) return hdf5_fail_version("link", version, error);
  uint64_t flags = fields_number(&body, 1);
  uint64_t type = flags & LINK_HAS_TYPE ? fields_number(&body, 1) : HARD_LINK;
  if (type != HARD_LINK) return true;
  if (flags & LINK_HAS_ORDER) fields_skip(&body, 8);
  if (flags & LINK_HAS_CHARSET) fields_skip(&body, 1);
  uint64_t name_size = fields_number(&body, 1U << (flags & 3));
  Text name = fields_text(&body, name_size);
  uint64_t address = hdf5_take_address(walk->file, &body);
  return fields_ok(&body, "link", error) && add_link(walk, name, address, error);
}

// SNOD, a version, a spare byte and a count. Each symbol is its name's offset in the heap, its
// object's address, a kind, and a cache that we don't need.
static bool add_symbols(void *context, Fields key, uint64_t node, Error *error) {
  enum { HEAD_BYTES = SIGNATURE_BYTES + 4, KIND_BYTES = 4, CACHE_BYTES = 20 };
  (void)key;
  Walk *walk = context;
  Hdf5 *file = walk->file;
  Fields head, symbols;
  if (!hdf5_fetch_signed(file, "SNOD", node, HEAD_BYTES, &head, error)) return false;
  fields_skip(&head, 2);
  uint64_t count = fields_number(&head, 2);
  uint64_t size = count * (file->length_bytes + file->address_bytes + KIND_BYTES + CACHE_BYTES);
  if (!hdf5_fetch(file, node + HEAD_BYTES, size, &symbols, error)) return false;
  for (uint64_t i = 0; i < count; i++) {
    uint64_t name_at = min_u64(hdf5_take_length(file, &symbols), walk->names.size);
    uint64_t address = hdf5_take_address(file, &symbols);
    uint64_t kind = fields_number(&symbols, KIND_BYTES);
    fields_skip(&symbols, CACHE_BYTES);
    if (kind == SYMBOL_IS_SOFT_LINK) continue;
    Text name = text_before_nul(text_from(walk->names, name_at));
    if (!add_link(walk, name, address, error)) return false;
  }
  return true;
}

// HEAP, a version, 3 spare bytes, the size of its data, its free list, and the data's address.
static bool read_local_heap(Hdf5 *file, uint64_t address, Text *names, Error *error) {
  uint64_t header_bytes = SIGNATURE_BYTES + 4 + 2 * file->length_bytes + file->address_bytes;
  Fields header, data;
  if (!hdf5_fetch_signed(file, "HEAP", address, header_bytes, &header, error)) return false;
  fields_skip(&header, 4);
  uint64_t size = hdf5_take_length(file, &header);
  hdf5_take_length(file, &header);
  if (!hdf5_fetch(file, hdf5_take_address(file, &header), size, &data, error)) return false;
  *names = data.rest;
  return true;
}

static bool add_symbol_table(Walk *walk, Fields body, Error *error) {
  Hdf5 *file = walk->file;
  uint64_t tree = hdf5_take_address(file, &body);
  uint64_t heap = hdf5_take_address(file, &body);
  if (!fields_ok(&body, "symbol table", error)) return false;
  if (!read_local_heap(file, heap, &walk->names, error)) return false;
  OldTreeWalk symbols = {OLD_TREE_OF_GROUP, file->length_bytes, add_symbols, walk};
  return hdf5_walk_old_tree(file, tree, &symbols, error);
}

static int compare_backwards(const void *first, const void *second) {
  const Link *a = first, *b = second;
  return text_compare(b->path, a->path);
}

static bool add_links(Walk *walk, Text path, const Hdf5Object *group, Error *error) {
  size_t first = walk->pending.count;
  walk->group = path;
  for (size_t i = 0; i < group->count; i++) {
    const Hdf5Message *message = &group->items[i];
    if (message->type == HDF5_LINK && !add_link_message(walk, message->body, error)) return false;
    if (message->type == HDF5_SYMBOL_TABLE && !add_symbol_table(walk, message->body, error))
      return false;
  }
  Link *links = walk->pending.items + first;
  size_t count = walk->pending.count - first;
  qsort(links, count, sizeof *links, compare_backwards);
  for (size_t i = 1; i < count; i++)
    if (text_equal(links[i - 1].path, links[i].path))
      return malformed(error, "it has two links named '%s'", shown(links[i].path).text);
  for (size_t i = count; i > 0; i--) hdf5_expect(walk->file, links[i - 1].address);
  return true;
}

static bool visit_object(Walk *walk, Link link, Error *error) {
  Hdf5Object object;
  if (!hdf5_read_object(walk->file, link.address, &object, error)) return false;
  if (hdf5_find_message(&object, HDF5_SYMBOL_TABLE) || hdf5_find_message(&object, HDF5_LINK_INFO))
    return walk->visit_group(walk->context, link.path, &object, error) &&
           add_links(walk, link.path, &object, error);
  if (link.path.size == 0) return malformed(error, "its root is not a group");
  if (hdf5_find_message(&object, HDF5_DATASPACE) || hdf5_find_message(&object, HDF5_LAYOUT))
    return walk->visit_dataset(walk->context, link.path, &object, error);
  return hdf5_find_message(&object, HDF5_DATATYPE) ||
         malformed(error, "it is neither a group, a dataset nor a type");
}

static bool visit_once(Walk *walk, Link link, Error *error) {
  if (name_index_find(&walk->seen, address_key(&link.address))) return true;
  Arena *arena = &walk->file->lasting;
  const uint64_t *key = arena_copy(arena, &link.address, sizeof link.address, error);
  if (!key || !name_index_add(&walk->seen, arena, address_key(key), 0, error)) return false;
  bool ok = visit_object(walk, link, error);
  arena_free(&walk->file->scratch);
  if (ok || error->blamed || error_is_fatal(error) || link.path.size == 0) return ok;
  return fail_within(error, "'%s'", shown(link.path).text);
}

bool hdf5_walk(Hdf5 *file, Hdf5Visitor *visit_group, Hdf5Visitor *visit_dataset, void *context,
               Error *error) {
  Walk walk = {
      .file = file, .visit_group = visit_group, .visit_dataset = visit_dataset, .context = context};
  if (!APPEND(&file->lasting, walk.pending, ((Link){TEXT(""), file->root}), error)) return false;
  while (walk.pending.count > 0) {
    walk.pending.count--;
    if (!visit_once(&walk, walk.pending.items[walk.pending.count], error)) return false;
  }
  return true;
}
