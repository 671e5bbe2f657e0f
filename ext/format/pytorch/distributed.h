// A checkpoint of torch.distributed.checkpoint is a folder. Its index, .metadata, is a pickle that
// cuts each tensor into chunks and gives each chunk a record: a run of some rank's .distcp file
// that is a whole torch.save zip. Any other value is one such record.
//
// All here lives in the checkpoint's arena, and is for the connection's thread.
#pragma once

#include "base/json.h"
#include "format/pytorch/storage.h"

#define DISTRIBUTED_INDEX ".metadata"
// Lightning saves the rest of its state in this file. It counts as the record of one more value.
#define LIGHTNING_STATE "meta.pt"

typedef struct Distributed Distributed;

typedef struct {
  Distributed *owner;
  Extent range;
  Text value_name; // absent unless it holds a value that is no tensor
  bool is_taken;   // by a chunk or a value
} Record;

// The checkpoint's state.
struct Distributed {
  Checkpoint *checkpoint;
  NameIndex globals; // of the index alone
  Text version, save_id;
  Record *records;
  size_t n_records;
  // The first chunk that was opened of each dtype, shape and size of record.
  NameIndex pattern_keys;
  LIST(struct Pattern) patterns;
};

// Adds the tensors of the index in `whole`, and opens no other file.
bool distributed_read_index(Checkpoint *checkpoint, Extent *whole, Error *error);

// `entries` maps the names of tensors and of other values to their descriptions, and `paths` maps
// them to the keys that they were joined from. The tensors are the checkpoint's from `first` on.
bool distributed_assign_roles(TorchFile *torch, size_t first, const Pickled *entries,
                              const Pickled *paths, Error *error);
// Makes copies of tied weights. It opens their records, so it waits until roles are asked for.
bool distributed_find_ties(Checkpoint *checkpoint, Error *error);

// A piece's `locate`. Its `locator` is its record, which is also its extent until then.
bool distributed_locate_chunk(Tensor *tensor, Piece *piece, Error *error);
// An Attachment's `verify`, for a record that no tensor is read from.
bool distributed_verify_record(void *record, Error *error);
bool distributed_add_metadata(Checkpoint *checkpoint, Json *object, Error *error);
