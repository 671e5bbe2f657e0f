// What torch.save writes is a pickle, in which each tensor is a call that names a storage: a run of
// elements outside the pickle, of which several tensors may be views.
#pragma once

#include "container/pickle.h"
#include "container/zip.h"
#include "model/checkpoint.h"

// One file, while it is being listed.
typedef struct {
  Checkpoint *checkpoint;
  Extent *range;
  Arena scratch;
  ZipArchive archive;  // empty unless it is a zip
  Text storage_folder; // what precedes a storage's key in its member's name
  bool is_big_endian;
  int nesting;     // pickles that the one being read is inside
  NameIndex views; // those seen so far, to find tied tensors
  Buffer key;      // for building a name to look up in `archive` or `views`
  // A compressed extent that has been copied into memory, for the sake of strings in it.
  const Extent *inflated_from;
  File *inflated;
} TorchFile;

// Where a storage is that follows its pickle, as in the legacy format. It is the `target` of the
// persistent id.
typedef struct {
  Extent *extent;
  uint64_t offset, size;
  const char *problem; // why it can't be read, or NULL
  Fault fault;
} InlineStorage;

typedef struct {
  Text dtype_name; // as in torch.float32
  Text key;
  uint64_t elements, element_size, view_start;
  bool is_meta;                // it has a size, but no values
  const InlineStorage *placed; // NULL if it is a zip's member
} TorchStorage;

// False unless the value is a storage's persistent id. The storage borrows from it.
bool torch_read_storage(const Pickled *value, TorchStorage *storage);
// From a name such as "float32". One that is none of ours is made in the checkpoint.
const Dtype *torch_dtype(TorchFile *torch, Text name, Error *error);
// Reads a shape, or strides.
bool torch_read_numbers(const Pickled *list, Numbers *numbers, Error *error);

// For a tensor that has no bytes of its own.
bool torch_leave_undecoded(TorchFile *torch, Tensor *tensor, Error *error);
// Gives the tensor its piece: the view of the storage that starts at element `first`.
bool torch_place_view(TorchFile *torch, Tensor *tensor, const TorchStorage *storage, uint64_t first,
                      const Numbers *strides, Error *error);
