// Telling the stores what a batch is about to read, so that they can fetch it ahead.
#pragma once

#include "read/batch.h"

// Neighbouring ranges are joined. It covers the tensors that are read whole.
void forecast_batch(const Batch *batch);
// What the checksums of the jobs that it has finished cover, and it has not read.
void forecast_verification(const Batch *batch);
// What preparing the tensor will read, so that many tensors' headers can come side by side.
void forecast_preparation(const Tensor *tensor);
// For a tensor that is read whole, but not by the engine.
void forecast_tensor(const Tensor *tensor);
