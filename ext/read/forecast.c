#include "read/forecast.h"

// The range that is being joined, and has not been told yet.
typedef struct {
  File *file;
  uint64_t start, end;
} Forecast;

static void flush(Forecast *forecast) {
  if (forecast->file) file_expect(forecast->file, forecast->start, forecast->end - forecast->start);
  forecast->file = NULL;
}

static void add_range(Forecast *forecast, File *file, uint64_t start, uint64_t size) {
  if (!file->store || size == 0) return;
  // A gap shorter than the store's block costs less than another request.
  bool is_near = file == forecast->file && start >= forecast->start &&
                 start <= forecast->end + file->store->block_bytes;
  if (!is_near) {
    flush(forecast);
    *forecast = (Forecast){file, start, start};
  }
  forecast->end = max_u64(forecast->end, start + size);
}

static void add_piece(Forecast *forecast, const Piece *piece) {
  const Extent *extent = piece->extent;
  bool needs_all = extent->compression || (extent->checksum && extent->verdict == VERDICT_UNKNOWN);
  if (needs_all)
    add_range(forecast, extent->file, extent->offset, extent_stored_size(extent));
  else
    add_range(forecast, extent->file, extent->offset + piece->offset, piece->size);
}

static void add_tensor(Forecast *forecast, const Tensor *tensor) {
  for (size_t i = 0; i < tensor->n_pieces; i++) add_piece(forecast, &tensor->pieces[i]);
  const Derivation *derivation = tensor->derivation;
  for (size_t i = 0; derivation && i < derivation->n_inputs; i++) {
    // Only some of a larger input is needed, and which part is the operation's business.
    const Tensor *input = derivation->inputs[i];
    if (input->elements <= tensor->elements) add_tensor(forecast, input);
  }
}

void forecast_batch(const Batch *batch) {
  Forecast sides[2] = {0};
  for (size_t i = 0; i < batch->shares.count; i++) {
    const Share *share = &batch->shares.items[i];
    const PlannedJob *planned = share->planned;
    bool is_whole = planned->end - planned->first == planned->tensors[0]->elements;
    if (!is_whole || share->first > 0) continue;
    for (size_t side = 0; side < job_sides(planned->job); side++)
      add_tensor(&sides[side], planned->tensors[side]);
  }
  flush(&sides[0]);
  flush(&sides[1]);
}

void forecast_preparation(const Tensor *tensor) {
  if (tensor->is_prepared) return;
  for (size_t i = 0; i < tensor->n_pieces; i++) {
    const Extent *extent = tensor->pieces[i].extent;
    if (!tensor->pieces[i].locate || !extent || extent_stored_size(extent) == 0) continue;
    if (extent->size == extent->file->size) continue; // even its record is yet to be found
    // A record has a header, and one that is a zip has its directory at the end.
    file_expect(extent->file, add_capped(extent->offset, extent_stored_size(extent) - 1), 1);
    file_expect(extent->file, extent->offset, 1);
  }
  const Derivation *derivation = tensor->derivation;
  for (size_t i = 0; derivation && i < derivation->n_inputs; i++)
    forecast_preparation(derivation->inputs[i]);
}

void forecast_tensor(const Tensor *tensor) {
  Forecast forecast = {0};
  add_tensor(&forecast, tensor);
  flush(&forecast);
}
