// Telling the stores what a batch is about to read, so that they can fetch it ahead.
#pragma once

#include "read/batch.h"

// Neighbouring ranges are joined. It covers the tensors that are read whole.
void forecast_batch(const Batch *batch);
// For a tensor that is read whole, but not by the engine.
void forecast_tensor(const Tensor *tensor);
