// What torch.save writes: a pickle, in which each tensor is a call that names a storage outside it.
#pragma once

#include "container/pickle.h"
#include "container/zip.h"
#include "model/format.h"

typedef struct {
  Checkpoint *checkpoint;
  File *file;
  Arena scratch;
  ZipArchive storages; // the legacy format's are listed as if they were members too
  Text storage_folder; // what precedes a storage's key in its member's name
  bool is_big_endian;
  NameIndex views; // those seen so far, to find tied tensors
} TorchFile;

// From a persistent id: ("storage", type, key, device, elements[, view]).
typedef struct {
  const Dtype *dtype; // NULL if its type is not known
  Text type, key;
  uint64_t elements, element_size, view_start;
} TorchStorage;

bool torch_storage(const Pickled *id, TorchStorage *storage);

// Whether the value stands for a tensor. If so, `extras` holds its Python attributes, or is NULL.
bool torch_is_tensor(const Pickled *value, Pickled **extras);
bool torch_add_tensor(TorchFile *torch, Text name, const Pickled *value, bool is_optimizer_state,
                      Error *error);

// Adds every tensor that can be reached from `root`, with `prefix` before its name.
bool torch_add_tensors(TorchFile *torch, Pickled *root, Text prefix, Error *error);
// Puts what the pickle holds besides tensors under "values", and what it names under "globals".
bool torch_put_plain_values(const Pickle *pickle, Json *object, Error *error);
