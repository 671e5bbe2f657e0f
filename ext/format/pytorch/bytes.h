// Bytes inside a pickle, as a part of an extent: they stay in the file until they are read.
#pragma once

#include "format/pytorch/storage.h"

typedef struct {
  Extent *extent; // it lasts as long as the checkpoint
  uint64_t offset, size;
} Span;

// `size` is how many there must be. If that is UNKNOWN_SIZE, they may have to be read and counted.
bool torch_locate_bytes(TorchFile *torch, const PickledString *bytes, uint64_t size, Span *span,
                        Error *error);
