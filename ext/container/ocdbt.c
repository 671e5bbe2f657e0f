// The manifest and each node are framed alike:
//
//   magic (4, big-endian)  length of all (8)  version  compression  body  CRC-32C of the rest (4)
//
// Numbers are varints unless a size is given. A body stores its records column by column.
#include "container/ocdbt.h"

#include <stdlib.h>

#include "base/bounds.h"
#include "base/checksum.h"
#include "io/inflater.h"

enum {
  MANIFEST_MAGIC = 0x0cdb3a2a,
  NODE_MAGIC = 0x0cdb20de,
  MAGIC_BYTES = 4,
  LENGTH_BYTES = 8,
  HEADER_BYTES = 14, // with a byte each for the version and the compression, as all known ones take
  CRC_BYTES = 4,
  UUID_BYTES = 16,
  LEVEL_BYTES = 4,
  ZSTD_METHOD = 1,
  LONGEST_PATH = 65535,
};

typedef struct {
  OcdbtFiles files;
  Arena *arena;
  KeyedValues *values;
  NameIndex by_path; // to places in `opened`
  LIST(File *) opened;
  NameIndex visited; // of NodePlaces
  uint64_t budget;   // bytes that may yet be read or inflated
} Tree;

typedef struct {
  File *file;
  uint64_t offset;
} NodePlace;

// A node, as its parent knows it.
typedef struct {
  NodePlace place;
  uint64_t size, height;
  Text base_path, key_prefix; // which all of its own paths and keys continue
} NodeRef;

typedef struct {
  Text path;
  size_t base_size;
  File *file; // NULL until it is needed
} DataFile;

// One manifest or node while it is parsed.
typedef struct {
  Tree *tree;
  Buffer bytes;
  Text rest;
  Arena scratch;
  DataFile *files;
  uint64_t n_files;
} Body;

static bool take_bytes(Body *body, uint64_t size, Text *bytes, Error *error) {
  if (size > body->rest.size) return malformed(error, "it ends early");
  *bytes = text_head(body->rest, size);
  body->rest = text_from(body->rest, size);
  return true;
}

static bool take_number(Body *body, uint64_t *number, Error *error) {
  size_t used = varint_decode((const uint8_t *)body->rest.data, body->rest.size, number);
  body->rest = text_from(body->rest, used);
  return used || malformed(error, "it ends early");
}

static bool take_count(Body *body, uint64_t *count, Error *error) {
  if (!take_number(body, count, error)) return false;
  return *count <= body->rest.size ||
         malformed(error, "it has no room for its %" PRIu64 " entries", *count);
}

// `count` is at most the body's size. The first `n_implied` are not stored, and are 0.
static uint64_t *take_column(Body *body, uint64_t count, uint64_t n_implied, Error *error) {
  uint64_t *column = NEW(&body->scratch, uint64_t, count, error);
  for (uint64_t i = n_implied; column && i < count; i++)
    if (!take_number(body, &column[i], error)) return NULL;
  return column;
}

// Paths and keys: each starts with some bytes of the one before.
typedef struct {
  uint64_t count;
  const uint64_t *shared, *own; // sizes
} Spellings;

static bool take_spellings(Body *body, Spellings *spellings, Error *error) {
  if (!take_count(body, &spellings->count, error)) return false;
  spellings->shared = take_column(body, spellings->count, 1, error);
  if (!spellings->shared) return false;
  spellings->own = take_column(body, spellings->count, 0, error);
  return spellings->own;
}

// Each result starts with `prefix`, and is in the tree's arena.
static Text *take_texts(Body *body, const Spellings *spellings, Text prefix, Error *error) {
  Text *texts = NEW(&body->scratch, Text, spellings->count, error);
  Text previous = prefix;
  for (uint64_t i = 0; texts && i < spellings->count; i++) {
    Text own;
    if (!take_bytes(body, spellings->own[i], &own, error)) return NULL;
    uint64_t shared = add_capped(prefix.size, spellings->shared[i]);
    if (shared > previous.size || shared + own.size > LONGEST_PATH) {
      malformed(error, "one of its keys or paths has an impossible length");
      return NULL;
    }
    char *text = NEW(body->tree->arena, char, shared + own.size + 1, error);
    if (!text) return NULL;
    memcpy(text, previous.data, shared);
    memcpy(text + shared, own.data, own.size);
    previous = (Text){text, shared + own.size};
    texts[i] = previous;
  }
  return texts;
}

static bool take_data_files(Body *body, Text base_path, Error *error) {
  Spellings spellings;
  if (!take_spellings(body, &spellings, error)) return false;
  const uint64_t *base_sizes = take_column(body, spellings.count, 0, error);
  const Text *paths = base_sizes ? take_texts(body, &spellings, base_path, error) : NULL;
  if (!paths) return false;
  body->n_files = spellings.count;
  body->files = NEW(&body->scratch, DataFile, body->n_files, error);
  if (!body->files) return false;
  for (uint64_t i = 0; i < body->n_files; i++) {
    if (base_sizes[i] > paths[i].size - base_path.size)
      return malformed(error, "the base of one of its paths is longer than the path");
    body->files[i] = (DataFile){paths[i], base_path.size + base_sizes[i], NULL};
  }
  return true;
}

static File *open_once(Tree *tree, Text path, Error *error) {
  const NameEntry *known = name_index_find(&tree->by_path, path);
  if (known) return tree->opened.items[known->value];
  if (!path_stays_inside(path)) {
    malformed(error, "the path '%s' leads out of its folder", shown(path).text);
    return NULL;
  }
  File *file = tree->files.open(tree->files.context, path, error);
  if (!file || !APPEND(tree->arena, tree->opened, file, error)) return NULL;
  size_t place = tree->opened.count - 1;
  return name_index_add(&tree->by_path, tree->arena, path, place, error) ? file : NULL;
}

static const DataFile *data_file(Body *body, uint64_t id, Error *error) {
  if (id >= body->n_files) {
    malformed(error, "it refers to data file %" PRIu64 " of %" PRIu64, id, body->n_files);
    return NULL;
  }
  DataFile *entry = &body->files[id];
  if (!entry->file) entry->file = open_once(body->tree, entry->path, error);
  return entry->file ? entry : NULL;
}

static bool spend(Tree *tree, uint64_t bytes, Error *error) {
  if (bytes > tree->budget)
    return fail(error, FAULT_LIMIT, "the tree's nodes are larger than the limit of 512 MiB");
  tree->budget -= bytes;
  return true;
}

static bool check_frame(Text frame, uint32_t magic, Error *error) {
  if (frame.size < HEADER_BYTES + CRC_BYTES)
    return fail_truncated(error, (uint64_t)HEADER_BYTES + CRC_BYTES, frame.size);
  if (load_be(frame.data, MAGIC_BYTES) != magic)
    return malformed(error, "it lacks its magic number");
  uint64_t length = load_le(frame.data + MAGIC_BYTES, LENGTH_BYTES);
  if (length > frame.size) return fail_truncated(error, length, frame.size);
  size_t summed = frame.size - CRC_BYTES;
  uint32_t sum = checksum_extend(CHECKSUM_CRC32C, 0, frame.data, summed);
  if (!checksums_agree(sum, load_le(frame.data + summed, CRC_BYTES)))
    return fail(error, FAULT_CHECKSUM, "checksum mismatch");
  if (length < frame.size) return malformed(error, "it is longer than it says");
  uint8_t version = (uint8_t)frame.data[HEADER_BYTES - 2];
  uint8_t method = (uint8_t)frame.data[HEADER_BYTES - 1];
  if (version != 0 || method > ZSTD_METHOD)
    return fail(error, FAULT_UNSUPPORTED, "its version %d, with compression %d, is not read",
                version, method);
  return true;
}

static bool unwrap(Body *body, const File *origin, Text frame, Error *error) {
  Text stored = {frame.data + HEADER_BYTES, frame.size - HEADER_BYTES - CRC_BYTES};
  if (frame.data[HEADER_BYTES - 1] != ZSTD_METHOD) {
    buffer_add_text(&body->bytes, stored);
    return buffer_ok(&body->bytes, error);
  }
  // From memory, so that the bytes inflated are those that were summed.
  File file;
  file_init_memory(&file, origin->storage, origin->path, frame);
  CompressedRun run = {&file, codec_of(COMPRESSION_ZSTD), HEADER_BYTES, stored.size,
                       .size = MAX_OCDBT_NODE_BYTES};
  return inflate_unsized(&run, &body->bytes, error) && spend(body->tree, body->bytes.size, error);
}

static bool load_body(Body *body, NodePlace place, uint64_t size, uint32_t magic, Error *error) {
  if (size > MAX_OCDBT_NODE_BYTES)
    return fail(error, FAULT_LIMIT, "it is larger than the limit of 128 MiB");
  if (!spend(body->tree, size, error)) return false;
  char *bytes = allocate(size + 1, error);
  if (!bytes) return false;
  Text frame = {bytes, size};
  bool ok = file_read(place.file, place.offset, size, bytes, error) &&
            check_frame(frame, magic, error) && unwrap(body, place.file, frame, error);
  free(bytes);
  body->rest = buffer_text(&body->bytes);
  return ok;
}

static void free_body(Body *body) {
  buffer_free(&body->bytes);
  arena_free(&body->scratch);
}

static bool add_value(Tree *tree, KeyedValue value, Error *error) {
  KeyedValues *values = tree->values;
  if (values->count && text_compare(values->items[values->count - 1].key, value.key) >= 0)
    return malformed(error, "its key '%s' is out of order", shown(value.key).text);
  return APPEND(tree->arena, *values, value, error);
}

// leaf: keys' sizes, keys' bytes, values' sizes, their kinds; the file and the offset of each value
//       that is elsewhere; the bytes of the others
static bool parse_leaf(Body *body, const NodeRef *node, const Spellings *spellings, Error *error) {
  uint64_t count = spellings->count;
  const Text *keys = take_texts(body, spellings, node->key_prefix, error);
  const uint64_t *sizes = keys ? take_column(body, count, 0, error) : NULL;
  const uint64_t *is_elsewhere = sizes ? take_column(body, count, 0, error) : NULL;
  if (!is_elsewhere) return false;
  uint64_t n_elsewhere = 0, inline_bytes = 0;
  for (uint64_t i = 0; i < count; i++) {
    if (is_elsewhere[i] > 1) return malformed(error, "one of its values is of an unknown kind");
    n_elsewhere += is_elsewhere[i];
    if (!is_elsewhere[i]) inline_bytes = add_capped(inline_bytes, sizes[i]);
  }
  const uint64_t *ids = take_column(body, n_elsewhere, 0, error);
  const uint64_t *offsets = ids ? take_column(body, n_elsewhere, 0, error) : NULL;
  Text bytes;
  if (!offsets || !take_bytes(body, inline_bytes, &bytes, error)) return false;
  const OcdbtFiles *files = &body->tree->files;
  File *held = files->hold(files->context, node->place.file, bytes, error);
  if (!held) return false;

  uint64_t inline_offset = 0;
  for (uint64_t i = 0; i < count; i++) {
    KeyedValue value = {keys[i], held, inline_offset, sizes[i]};
    if (is_elsewhere[i]) {
      const DataFile *entry = data_file(body, *ids++, error);
      if (!entry) return false;
      value.file = entry->file;
      value.offset = *offsets++;
    } else {
      inline_offset += sizes[i];
    }
    if (!add_value(body->tree, value, error)) return false;
  }
  return true;
}

// The columns that say where some nodes are.
typedef struct {
  const uint64_t *ids, *offsets, *sizes;
} NodeColumns;

static bool take_node_columns(Body *body, uint64_t count, NodeColumns *columns, Error *error) {
  columns->ids = take_column(body, count, 0, error);
  columns->offsets = columns->ids ? take_column(body, count, 0, error) : NULL;
  columns->sizes = columns->offsets ? take_column(body, count, 0, error) : NULL;
  return columns->sizes;
}

static bool place_node(Body *body, const NodeColumns *columns, uint64_t row, NodeRef *node,
                       Error *error) {
  const DataFile *entry = data_file(body, columns->ids[row], error);
  if (!entry) return false;
  node->place = (NodePlace){entry->file, columns->offsets[row]};
  node->size = columns->sizes[row];
  node->base_path = text_head(entry->path, entry->base_size);
  return true;
}

typedef LIST(NodeRef) NodeRefs;

// interior: keys' sizes, how much of each key its whole subtree shares, keys' bytes, the children's
//           places, statistics
static bool parse_interior(Body *body, const NodeRef *node, const Spellings *spellings,
                           NodeRefs *children, Error *error) {
  const uint64_t *common = take_column(body, spellings->count, 0, error);
  const Text *keys = common ? take_texts(body, spellings, node->key_prefix, error) : NULL;
  NodeColumns columns;
  if (!keys || !take_node_columns(body, spellings->count, &columns, error)) return false;
  for (uint64_t i = 0; i < spellings->count; i++) {
    uint64_t prefix_size = add_capped(node->key_prefix.size, common[i]);
    if (prefix_size > keys[i].size) return malformed(error, "a prefix is longer than its key");
    NodeRef child = {.height = node->height - 1, .key_prefix = text_head(keys[i], prefix_size)};
    if (!place_node(body, &columns, i, &child, error)) return false;
    if (!APPEND(body->tree->arena, *children, child, error)) return false;
  }
  return true;
}

// node: height (1), data files, the count of entries, then as a leaf or an interior node
static bool parse_node(Body *body, const NodeRef *node, NodeRefs *children, Error *error) {
  Text height;
  Spellings spellings;
  if (!take_bytes(body, 1, &height, error)) return false;
  if ((uint8_t)height.data[0] != node->height)
    return malformed(error, "it is not of the height %" PRIu64 " that its parent gives",
                     node->height);
  if (!take_data_files(body, node->base_path, error)) return false;
  if (!take_spellings(body, &spellings, error)) return false;
  if (node->height == 0) return parse_leaf(body, node, &spellings, error);
  return parse_interior(body, node, &spellings, children, error);
}

// Nodes that were shared could make a small file list any number of keys.
static bool note_visit(Tree *tree, NodePlace place, Error *error) {
  Text key = {arena_copy(tree->arena, &place, sizeof place, error), sizeof place};
  if (!key.data) return false;
  if (name_index_find(&tree->visited, key)) return malformed(error, "it has two parents");
  return name_index_add(&tree->visited, tree->arena, key, 0, error);
}

// Each child is lower than its parent, and a height is one byte, which bounds the recursion.
static bool visit(Tree *tree, const NodeRef *node, Error *error) {
  NodePlace place = node->place;
  if (!file_holds(place.file, place.offset, node->size, error)) return false;
  Body body = {tree, .scratch.limit = MAX_PARSED_BYTES};
  NodeRefs children = {0};
  bool ok = note_visit(tree, place, error) &&
            load_body(&body, place, node->size, NODE_MAGIC, error) &&
            parse_node(&body, node, &children, error);
  free_body(&body);
  if (!ok)
    return fail_within(error, "%s: the OCDBT node at offset %" PRIu64, file_label(place.file),
                       place.offset);
  for (size_t i = 0; i < children.count; i++)
    if (!visit(tree, &children.items[i], error)) return false;
  return true;
}

// configuration: UUID (16), the manifest's kind, the largest inline value and node, the version
//                tree's arity (1), the compression and, for zstd, its level (4)
static bool skip_configuration(Body *body, Error *error) {
  Text skipped;
  uint64_t kind, method;
  if (!take_bytes(body, UUID_BYTES, &skipped, error)) return false;
  if (!take_number(body, &kind, error)) return false;
  if (kind != 0) return fail(error, FAULT_UNSUPPORTED, "numbered manifests are not read");
  if (!take_column(body, 2, 0, error) || !take_bytes(body, 1, &skipped, error)) return false;
  if (!take_number(body, &method, error)) return false;
  return method != ZSTD_METHOD || take_bytes(body, LEVEL_BYTES, &skipped, error);
}

// manifest: configuration, data files, the count of recent versions, their generations, their
//           roots' heights (1) and places, and more that we don't need
// `root` is left alone if the tree is empty.
static bool parse_manifest(Body *body, NodeRef *root, Error *error) {
  uint64_t count;
  Text heights;
  NodeColumns columns;
  if (!skip_configuration(body, error) || !take_data_files(body, TEXT(""), error)) return false;
  if (!take_count(body, &count, error)) return false;
  if (count == 0) return malformed(error, "it lists no version");
  if (!take_column(body, count, 0, error)) return false;
  if (!take_bytes(body, count, &heights, error)) return false;
  if (!take_node_columns(body, count, &columns, error)) return false;
  uint64_t latest = count - 1;
  bool has_root = columns.offsets[latest] != UINT64_MAX;
  root->height = (uint8_t)heights.data[latest];
  return !has_root || place_node(body, &columns, latest, root, error);
}

bool ocdbt_list(File *manifest, OcdbtFiles files, Arena *arena, KeyedValues *values, Error *error) {
  if (!file_holds(manifest, 0, HEADER_BYTES + CRC_BYTES, error)) return false;
  Tree tree = {files, arena, values, .budget = MAX_PARSED_BYTES};
  Body body = {&tree, .scratch.limit = MAX_PARSED_BYTES};
  NodeRef root = {.key_prefix = TEXT("")};
  bool ok = load_body(&body, (NodePlace){manifest, 0}, manifest->size, MANIFEST_MAGIC, error) &&
            parse_manifest(&body, &root, error);
  free_body(&body);
  if (!ok) return fail_within(error, "%s", file_label(manifest));
  return !root.place.file || visit(&tree, &root, error);
}
