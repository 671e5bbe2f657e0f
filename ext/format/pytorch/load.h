// Reading the pickles of a file, with those that are nested in them, and keeping what `metadata`
// needs of them. Several files may be opened into one checkpoint: its `globals` are those of all.
#pragma once

#include "base/json.h"
#include "format/pytorch/storage.h"

// The caller frees it, however the listing went.
TorchFile torch_file(Checkpoint *checkpoint, Extent *range);
void torch_file_free(TorchFile *torch);

// Reads a pickle into the file's scratch, and leaves the stream after it.
bool torch_load_pickle(TorchFile *torch, Stream *stream, Pickle *pickle, Error *error);
// The same for what torch.save wrote before it used zips. The object's storages are placed.
bool torch_load_legacy(TorchFile *torch, Pickled **object, Error *error);
bool torch_has_legacy_magic(Text head);

// Notes where the plain values are, if no earlier file has: in `count` pickles from `start`.
bool torch_remember_values(TorchFile *torch, Extent *extent, uint64_t start, size_t count,
                           Error *error);
// What the pickles would import. One must have been loaded into the checkpoint.
const NameIndex *torch_globals(const Checkpoint *checkpoint);
bool torch_add_metadata(Checkpoint *checkpoint, Json *object, Error *error);
