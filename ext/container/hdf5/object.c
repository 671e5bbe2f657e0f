#include "container/hdf5/object.h"

#include "container/hdf5/btree.h"
#include "container/hdf5/fractal_heap.h"

enum {
  OLD_PREFIX_BYTES = 16,
  SHORTEST_PREFIX_BYTES = SIGNATURE_BYTES + 2,
  // Flags of a version 2 header. The lowest two give the width of its size.
  HEADER_HAS_ORDER = 0x04,
  HEADER_HAS_THRESHOLDS = 0x10,
  HEADER_HAS_TIMES = 0x20,
  MESSAGE_IS_SHARED = 0x02,
  INFO_TRACKS_ORDER = 0x01,
  INFO_INDEXES_ORDER = 0x02,
  SHARED_IN_TABLE = 1,
};

typedef struct {
  Hdf5 *file;
  Hdf5Object *object;
  bool is_old;
  unsigned type_bytes, spare_bytes; // of each message's head
} Header;

// A message is a type, a size, flags, bytes that we don't need, and the body.
static bool add_messages(const Header *header, Fields block, Error *error) {
  while (block.rest.size >= header->type_bytes + 3 + header->spare_bytes) {
    Hdf5Message message = {.type = (unsigned)fields_number(&block, header->type_bytes)};
    uint64_t size = fields_number(&block, 2);
    message.is_shared = fields_number(&block, 1) & MESSAGE_IS_SHARED;
    fields_skip(&block, header->spare_bytes);
    message.body = fields_part(&block, size);
    if (message.type && !APPEND(&header->file->scratch, *header->object, message, error))
      return false;
  }
  return fields_ok(&block, "object header", error);
}

// A version, a spare byte, the counts of messages and of links, the size, and padding.
static bool fetch_old_block(Header *header, uint64_t address, Fields *block, Error *error) {
  header->is_old = true;
  header->type_bytes = 2;
  header->spare_bytes = 3;
  Fields prefix;
  if (!hdf5_fetch(header->file, address, OLD_PREFIX_BYTES, &prefix, error)) return false;
  fields_skip(&prefix, 8);
  uint64_t size = fields_number(&prefix, 4);
  return hdf5_fetch(header->file, address + OLD_PREFIX_BYTES, size, block, error);
}

// OHDR, a version, flags, the fields that those call for, and the size.
static bool fetch_new_block(Header *header, uint64_t address, uint64_t flags, Fields *block,
                            Error *error) {
  header->type_bytes = 1;
  header->spare_bytes = flags & HEADER_HAS_ORDER ? 2 : 0;
  uint64_t size_at = SHORTEST_PREFIX_BYTES, width = 1U << (flags & 3);
  if (flags & HEADER_HAS_TIMES) size_at += 16;
  if (flags & HEADER_HAS_THRESHOLDS) size_at += 4;
  Fields field;
  if (!hdf5_fetch(header->file, address + size_at, width, &field, error)) return false;
  uint64_t size = add_capped(size_at + width, fields_number(&field, width));
  if (!hdf5_fetch_summed(header->file, "OHDR", address, size, block, error)) return false;
  fields_skip(block, size_at + width - SIGNATURE_BYTES);
  return true;
}

static bool fetch_first_block(Header *header, uint64_t address, Fields *block, Error *error) {
  Fields start;
  if (!hdf5_fetch(header->file, address, SHORTEST_PREFIX_BYTES, &start, error)) return false;
  if (start.rest.data[0] == 1) return fetch_old_block(header, address, block, error);
  if (!text_starts(start.rest, "OHDR\2"))
    return malformed(error, "there is no HDF5 object at address %" PRIu64, address);
  fields_skip(&start, SIGNATURE_BYTES + 1);
  return fetch_new_block(header, address, fields_number(&start, 1), block, error);
}

static bool add_continuation(const Header *header, Fields body, Error *error) {
  Hdf5 *file = header->file;
  uint64_t address = hdf5_take_address(file, &body);
  uint64_t size = hdf5_take_length(file, &body);
  if (!fields_ok(&body, "continuation", error)) return false;
  Fields block;
  bool ok = header->is_old ? hdf5_fetch(file, address, size, &block, error)
                           : hdf5_fetch_summed(file, "OCHK", address, size - HDF5_CHECKSUM_BYTES,
                                               &block, error);
  return ok && add_messages(header, block, error);
}

static bool read_header(Hdf5 *file, uint64_t address, Hdf5Object *object, Error *error) {
  *object = (Hdf5Object){0};
  Header header = {.file = file, .object = object};
  Fields block;
  if (!fetch_first_block(&header, address, &block, error)) return false;
  if (!add_messages(&header, block, error)) return false;
  for (size_t i = 0; i < object->count; i++) {
    Hdf5Message message = object->items[i];
    if (message.type == HDF5_CONTINUATION && !add_continuation(&header, message.body, error))
      return false;
  }
  return true;
}

// How links, or attributes, are kept once they are many: in a heap, with a B-tree of their IDs.
typedef struct {
  Hdf5MessageType info, message;
  unsigned order_bytes; // of the count of those ever made
  TreeType by_name, by_order;
  unsigned id_at, id_bytes; // in a record of the tree by name
} DenseKind;

static const DenseKind dense_kinds[] = {
    {HDF5_LINK_INFO, HDF5_LINK, 8, TREE_OF_LINK_NAMES, TREE_OF_LINK_ORDER, 4, 7},
    {HDF5_ATTRIBUTE_INFO, HDF5_ATTRIBUTE, 2, TREE_OF_ATTRIBUTE_NAMES, TREE_OF_ATTRIBUTE_ORDER, 0,
     8},
};

typedef struct {
  const DenseKind *kind;
  Hdf5Object *object;
  FractalHeap heap;
} DenseStore;

static bool refuse_shared_table(Error *error) {
  return fail(error, FAULT_UNSUPPORTED,
              "it uses HDF5's table of shared messages, which is not read");
}

static bool add_dense_message(void *context, Fields record, Error *error) {
  DenseStore *store = context;
  fields_skip(&record, store->kind->id_at);
  Fields id = fields_part(&record, store->kind->id_bytes);
  Hdf5Message message = {.type = store->kind->message};
  if (message.type == HDF5_ATTRIBUTE && fields_number(&record, 1) & MESSAGE_IS_SHARED)
    return refuse_shared_table(error);
  if (!fields_ok(&record, "record", error)) return false;
  if (!hdf5_heap_object(&store->heap, id, &message.body, error)) return false;
  return APPEND(&store->heap.file->scratch, *store->object, message, error);
}

static bool add_dense_messages(Hdf5 *file, const DenseKind *kind, Hdf5Object *object,
                               Error *error) {
  const Hdf5Message *message = hdf5_find_message(object, kind->info);
  if (!message) return true;
  Fields info = message->body;
  fields_skip(&info, 1); // the version
  uint64_t flags = fields_number(&info, 1);
  if (flags & INFO_TRACKS_ORDER) fields_skip(&info, kind->order_bytes);
  uint64_t heap = hdf5_take_address(file, &info);
  uint64_t by_name = hdf5_take_address(file, &info);
  uint64_t by_order = flags & INFO_INDEXES_ORDER ? hdf5_take_address(file, &info) : NO_ADDRESS;
  if (!fields_ok(&info, "message", error)) return false;
  if (heap == NO_ADDRESS) return true;

  DenseStore store = {.kind = kind, .object = object};
  if (!hdf5_read_heap(file, heap, &store.heap, error)) return false;
  if (!hdf5_walk_tree(file, by_name, kind->by_name, add_dense_message, &store, error)) return false;
  return by_order == NO_ADDRESS ||
         hdf5_walk_tree(file, by_order, kind->by_order, NULL, NULL, error);
}

bool hdf5_read_object(Hdf5 *file, uint64_t address, Hdf5Object *object, Error *error) {
  if (!read_header(file, address, object, error)) return false;
  for (size_t i = 0; i < COUNT(dense_kinds); i++)
    if (!add_dense_messages(file, &dense_kinds[i], object, error)) return false;
  return true;
}

const Hdf5Message *hdf5_find_message(const Hdf5Object *object, Hdf5MessageType type) {
  for (size_t i = 0; i < object->count; i++)
    if (object->items[i].type == type) return &object->items[i];
  return NULL;
}

// A dataset of a named type points to the object that has the type.
static bool follow_shared(Hdf5 *file, Hdf5MessageType type, Fields *body, Error *error) {
  uint64_t version = fields_number(body, 1);
  uint64_t place = fields_number(body, 1);
  if (version == 3 && place == SHARED_IN_TABLE) return refuse_shared_table(error);
  if (version == 1) fields_skip(body, 6 + file->length_bytes);
  uint64_t address = hdf5_take_address(file, body);
  Hdf5Object owner;
  if (!fields_ok(body, "message", error) || !read_header(file, address, &owner, error))
    return false;
  const Hdf5Message *message = hdf5_find_message(&owner, type);
  if (!message || message->is_shared)
    return malformed(error, "the object at address %" PRIu64 " lacks a message that it shares",
                     address);
  *body = message->body;
  return true;
}

bool hdf5_message_body(Hdf5 *file, const Hdf5Object *object, Hdf5MessageType type, Fields *body,
                       Error *error) {
  const Hdf5Message *message = hdf5_find_message(object, type);
  *body = message ? message->body : (Fields){0};
  return !message || !message->is_shared || follow_shared(file, type, body, error);
}
