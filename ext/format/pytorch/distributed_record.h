// A record of a distributed checkpoint is opened only when it is needed, as a PyTorch checkpoint of
// its own, which is released as soon as it has been looked at.
#pragma once

#include "format/pytorch/distributed.h"

typedef struct {
  Checkpoint *checkpoint;
  Extent range; // which the checkpoint borrows
} Opened;

// It must be closed, however this went.
bool record_open(const Record *record, Opened *opened, Error *error);
void record_close(Opened *opened);
// Locates every member of the zip, and verifies all but the one whose extent is `spared`.
bool record_verify(const Opened *opened, const Extent *spared, Error *error);
// Says in the error where the record is, and returns false.
bool record_blame(const Record *record, Error *error);
