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

// Adds one of that many parts of it.
static void add_piece(Forecast *forecast, const Piece *piece, uint64_t part, uint64_t n_parts) {
  const Extent *extent = piece->extent;
  bool needs_all = extent->compression || (extent->checksum && extent->verdict == VERDICT_UNKNOWN);
  uint64_t start = extent->offset + (needs_all ? 0 : piece->offset);
  uint64_t size = needs_all ? extent_stored_size(extent) : piece->size;
  uint64_t part_bytes = divide_up(size, n_parts);
  uint64_t skipped = min_u64(part * part_bytes, size);
  add_range(forecast, extent->file, start + skipped, min_u64(part_bytes, size - skipped));
}

// Pieces that stand side by side are read together, a band of rows at a time.
static uint64_t count_bands(const Tensor *tensor) {
  enum { BAND_BYTES = 16 * MIB, MOST_PARTS = 4096 };
  if (tensor->n_pieces < 2 || tensor->is_grid || tensor->shape.rank < 2) return 1;
  uint64_t bytes = 0;
  for (size_t i = 0; i < tensor->n_pieces; i++) {
    const Piece *piece = &tensor->pieces[i];
    if (piece->region.dims[0] < tensor->shape.dims[0]) return 1;
    bytes = add_capped(bytes, min_u64(piece->size, piece->extent->file->size));
  }
  return min_u64(bytes / BAND_BYTES + 1, MOST_PARTS / tensor->n_pieces + 1);
}

static void add_tensor(Forecast *forecast, const Tensor *tensor) {
  uint64_t n_bands = count_bands(tensor);
  for (uint64_t band = 0; band < n_bands; band++)
    for (size_t i = 0; i < tensor->n_pieces; i++)
      add_piece(forecast, &tensor->pieces[i], band, n_bands);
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

static void expect_rest(const Tensor *tensor) {
  for (size_t i = 0; i < tensor->n_pieces; i++) extent_expect_rest(tensor->pieces[i].extent);
  const Derivation *derivation = tensor->derivation;
  for (size_t i = 0; derivation && i < derivation->n_inputs; i++)
    expect_rest(derivation->inputs[i]);
}

void forecast_verification(const Batch *batch) {
  for (size_t i = 0; i < batch->shares.count; i++) {
    const Share *share = &batch->shares.items[i];
    const PlannedJob *planned = share->planned;
    if (planned->has_failed || share->end < planned->end) continue;
    for (size_t side = 0; side < job_sides(planned->job); side++)
      expect_rest(planned->tensors[side]);
  }
}
