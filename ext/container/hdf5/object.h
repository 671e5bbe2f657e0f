// The header of a group, a dataset or a named type, which is a list of messages. It lives in the
// file's scratch arena.
#pragma once

#include "container/hdf5/file.h"

typedef enum {
  HDF5_DATASPACE = 1,
  HDF5_LINK_INFO = 2,
  HDF5_DATATYPE = 3,
  HDF5_OLD_FILL = 4,
  HDF5_FILL = 5,
  HDF5_LINK = 6,
  HDF5_EXTERNAL_FILES = 7,
  HDF5_LAYOUT = 8,
  HDF5_FILTERS = 11,
  HDF5_ATTRIBUTE = 12,
  HDF5_CONTINUATION = 16,
  HDF5_SYMBOL_TABLE = 17,
  HDF5_ATTRIBUTE_INFO = 21,
} Hdf5MessageType;

typedef struct {
  unsigned type;
  bool is_shared; // its body only says where the message is
  Fields body;
} Hdf5Message;

// Links and attributes that are kept in a heap are among the messages too.
typedef LIST(Hdf5Message) Hdf5Object;

bool hdf5_read_object(Hdf5 *file, uint64_t address, Hdf5Object *object, Error *error);
// The first message of the type, or NULL.
const Hdf5Message *hdf5_find_message(const Hdf5Object *object, Hdf5MessageType type);
// The body of that message, wherever it is kept. `rest.data` is NULL if there is none.
bool hdf5_message_body(Hdf5 *file, const Hdf5Object *object, Hdf5MessageType type, Fields *body,
                       Error *error);
