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
  ZipArchive storages; // the legacy format's are listed as if they were members too
  Text storage_folder; // what precedes a storage's key in its member's name
  bool is_big_endian;
  NameIndex views; // those seen so far, to find tied tensors
  Buffer key;      // for building a name to look up in `storages` or `views`
} TorchFile;

typedef struct {
  const Dtype *dtype; // NULL if its type is not known
  Text type, key;
  uint64_t elements, element_size, view_start;
} TorchStorage;

// False if the persistent id is not a storage's. The storage borrows from it.
bool torch_read_storage(const Pickled *id, TorchStorage *storage);

// Gives the tensor its piece: the view of the storage that starts at element `first`.
bool torch_place_view(TorchFile *torch, Tensor *tensor, const TorchStorage *storage, uint64_t first,
                      const Numbers *strides, Error *error);
