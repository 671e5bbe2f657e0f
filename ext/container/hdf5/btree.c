#include "container/hdf5/btree.h"

enum { ANY_LEVEL = -1, NODE_PREFIX_BYTES = SIGNATURE_BYTES + 2, DEEPEST_TREE = 32 };

static bool wrong_node(uint64_t address, Error *error) {
  return malformed(error, "the B-tree node at address %" PRIu64 " doesn't fit its tree", address);
}

static void expect_children(const Hdf5 *file, Fields entries, uint64_t count,
                            const OldTreeWalk *walk) {
  for (uint64_t i = 0; i < count; i++) {
    fields_skip(&entries, walk->key_bytes);
    hdf5_expect(file, hdf5_take_address(file, &entries));
  }
}

// TREE, type, level, count, two siblings; then keys and children by turns.
static bool walk_old_node(Hdf5 *file, uint64_t address, int wanted_level, const OldTreeWalk *walk,
                          Error *error) {
  uint64_t head_bytes = SIGNATURE_BYTES + 4 + 2 * file->address_bytes;
  Fields head, entries;
  if (!hdf5_fetch_signed(file, "TREE", address, head_bytes, &head, error)) return false;
  uint64_t type = fields_number(&head, 1);
  int level = (int)fields_number(&head, 1);
  uint64_t count = fields_number(&head, 2);
  bool is_at_level = wanted_level == ANY_LEVEL || level == wanted_level;
  if (type != walk->type || !is_at_level) return wrong_node(address, error);

  uint64_t size = count * (walk->key_bytes + file->address_bytes);
  if (!hdf5_fetch(file, address + head_bytes, size, &entries, error)) return false;
  bool leads_to_values = level == 0 && walk->type != OLD_TREE_OF_GROUP;
  if (!leads_to_values) expect_children(file, entries, count, walk);
  for (uint64_t i = 0; i < count; i++) {
    Fields key = fields_part(&entries, walk->key_bytes);
    uint64_t child = hdf5_take_address(file, &entries);
    bool ok = level == 0 ? walk->visit(walk->context, key, child, error)
                         : walk_old_node(file, child, level - 1, walk, error);
    if (!ok) return false;
  }
  return true;
}

bool hdf5_walk_old_tree(Hdf5 *file, uint64_t address, const OldTreeWalk *walk, Error *error) {
  return walk_old_node(file, address, ANY_LEVEL, walk, error);
}

typedef struct {
  Hdf5 *file;
  TreeType type;
  RecordVisitor *visit;
  void *context;
  uint64_t record_bytes;
  // A pointer to a child has its address, its count of records, and the total beneath it.
  unsigned count_bytes;
  unsigned total_bytes[DEEPEST_TREE + 1]; // by the child's depth
} Tree;

static uint64_t pointer_bytes(const Tree *tree, uint64_t depth) {
  if (depth == 0) return 0;
  return tree->file->address_bytes + tree->count_bytes + tree->total_bytes[depth - 1];
}

// The widths are not stored: each is just enough for the fullest nodes.
static void work_out_widths(Tree *tree, uint64_t node_bytes, uint64_t depth) {
  uint64_t room = node_bytes - NODE_PREFIX_BYTES - HDF5_CHECKSUM_BYTES;
  uint64_t most_beneath = room / tree->record_bytes;
  tree->count_bytes = bytes_to_hold(most_beneath);
  for (uint64_t level = 1; level <= depth; level++) {
    uint64_t pointer = pointer_bytes(tree, level);
    uint64_t most = (room - min_u64(pointer, room)) / (tree->record_bytes + pointer);
    most_beneath = add_capped(multiply_capped(most + 1, most_beneath), most);
    tree->total_bytes[level] = bytes_to_hold(most_beneath);
  }
}

// BTLF or BTIN, version, type, the records; then in BTIN one more pointer than records.
static bool walk_node(const Tree *tree, uint64_t address, uint64_t count, uint64_t depth,
                      Error *error) {
  uint64_t size =
      NODE_PREFIX_BYTES + count * tree->record_bytes + (count + 1) * pointer_bytes(tree, depth);
  Fields node;
  if (!hdf5_fetch_summed(tree->file, depth ? "BTIN" : "BTLF", address, size, &node, error))
    return false;
  fields_skip(&node, 1);
  if (fields_number(&node, 1) != tree->type) return wrong_node(address, error);
  for (uint64_t i = 0; i < count; i++) {
    Fields record = fields_part(&node, tree->record_bytes);
    if (tree->visit && !tree->visit(tree->context, record, error)) return false;
  }
  for (uint64_t i = 0; depth > 0 && i <= count; i++) {
    uint64_t child = hdf5_take_address(tree->file, &node);
    uint64_t child_count = fields_number(&node, tree->count_bytes);
    fields_skip(&node, tree->total_bytes[depth - 1]);
    if (!walk_node(tree, child, child_count, depth - 1, error)) return false;
  }
  return true;
}

bool hdf5_walk_tree(Hdf5 *file, uint64_t address, TreeType type, RecordVisitor *visit,
                    void *context, Error *error) {
  Tree tree = {.file = file, .type = type, .visit = visit, .context = context};
  uint64_t size = NODE_PREFIX_BYTES + 12 + file->address_bytes + file->length_bytes;
  Fields header;
  if (!hdf5_fetch_summed(file, "BTHD", address, size, &header, error)) return false;
  fields_skip(&header, 2); // the version, and the type, which each node repeats
  uint64_t node_bytes = fields_number(&header, 4);
  tree.record_bytes = fields_number(&header, 2);
  uint64_t depth = fields_number(&header, 2);
  fields_skip(&header, 2); // when to split and to merge
  uint64_t root = hdf5_take_address(file, &header);
  uint64_t count = fields_number(&header, 2);
  bool has_room = node_bytes > NODE_PREFIX_BYTES + HDF5_CHECKSUM_BYTES;
  if (!has_room || tree.record_bytes == 0 || depth > DEEPEST_TREE)
    return wrong_node(address, error);
  work_out_widths(&tree, node_bytes, depth);
  return root == NO_ADDRESS || walk_node(&tree, root, count, depth, error);
}
