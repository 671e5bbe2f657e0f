#include "format/splice.h"

#include <assert.h>
#include <stdlib.h>

#include "read/content.h"

typedef struct SumPlace {
  const RunningSum *sum;
  uint64_t offset;
} SumPlace;

static int compare_edits(const void *first, const void *second) {
  const Edit *a = first, *b = second;
  if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
  if (a->size != b->size) return a->size < b->size ? -1 : 1;
  return text_compare(a->name, b->name);
}

// A weight and its copy may have the very same bytes.
static bool is_repeat(const Edit *a, const Edit *b) {
  return a->size && a->offset == b->offset && a->size == b->size && a->source == b->source;
}

bool edits_arrange(Edits *edits, Error *error) {
  if (edits->count) qsort(edits->items, edits->count, sizeof(Edit), compare_edits);
  size_t n_kept = 0;
  int64_t growth = 0;
  for (size_t i = 0; i < edits->count; i++) {
    Edit edit = edits->items[i];
    const Edit *last = n_kept ? &edits->items[n_kept - 1] : NULL;
    if (last && is_repeat(last, &edit)) continue;
    if (last && last->offset + last->size > edit.offset)
      return misuse(error,
                    "'%s' and '%s' share their bytes. Replace only one, and the other follows it",
                    shown(last->name).text, shown(edit.name).text);
    growth += (int64_t)edit.values->bytes - (int64_t)edit.size;
    edit.growth = growth;
    edits->items[n_kept++] = edit;
  }
  edits->count = n_kept;
  return true;
}

uint64_t edits_move(const Edits *edits, uint64_t offset) {
  size_t n_before = 0;
  for (size_t end = edits->count; n_before < end;) {
    size_t middle = (n_before + end) / 2;
    if (edits->items[middle].offset + edits->items[middle].size <= offset)
      n_before = middle + 1;
    else
      end = middle;
  }
  return n_before ? offset + (uint64_t)edits->items[n_before - 1].growth : offset;
}

Tensor *bytes_as_tensor(Checkpoint *holder, Text name, Extent *extent, uint64_t offset,
                        uint64_t size, Error *error) {
  if (!file_holds(extent->file, extent->offset, extent_stored_size(extent), error)) return NULL;
  Shape shape = {1, &(int64_t){(int64_t)size}};
  Tensor *tensor = checkpoint_add_tensor(holder, TEXT(""), DTYPE(UINT8), shape, error);
  Piece *piece = tensor ? tensor_add_piece(tensor, extent, error) : NULL;
  if (!piece) return NULL;
  tensor->name = name;
  piece->offset = offset;
  piece->size = size;
  return tensor;
}

bool splice_set_head(Splice *splice, Text bytes, Error *error) {
  assert(splice->size == 0);
  splice->size = bytes.size;
  return arena_text(&splice->holder->arena, bytes, &splice->head, error);
}

bool splice_add_tensor(Splice *splice, Tensor *tensor, RunningSum *sum, Error *error) {
  Arena *arena = &splice->holder->arena;
  splice->size += tensor->bytes;
  return APPEND(arena, splice->runs, (WriteItem){.tensor = tensor}, error) &&
         APPEND(arena, splice->sums, sum, error);
}

static bool add_run(Splice *splice, Extent *extent, uint64_t start, uint64_t end, RunningSum *sum,
                    Error *error) {
  if (start > end) return malformed(error, "%s: its parts overlap", file_label(extent->file));
  if (start == end) return true;
  Tensor *run = bytes_as_tensor(splice->holder, (Text){0}, extent, start, end - start, error);
  return run && splice_add_tensor(splice, run, sum, error);
}

bool splice_add_edited(Splice *splice, Extent *extent, uint64_t start, const Edits *edits,
                       RunningSum *sum, Error *error) {
  for (size_t i = 0; i < edits->count; i++) {
    const Edit *edit = &edits->items[i];
    if (!add_run(splice, extent, start, edit->offset, sum, error)) return false;
    if (!splice_add_tensor(splice, edit->values, sum, error)) return false;
    start = edit->offset + edit->size;
  }
  return add_run(splice, extent, start, extent->size, sum, error);
}

bool splice_add_stored(Splice *splice, File *file, uint64_t start, uint64_t end, Error *error) {
  if (start == end) return true;
  Extent *whole = checkpoint_add_extent(splice->holder, whole_file(file), error);
  return whole && add_run(splice, whole, start, end, NULL, error);
}

bool splice_place_sum(Splice *splice, const RunningSum *sum, uint64_t offset, Error *error) {
  SumPlace place = {sum, offset};
  return APPEND(&splice->holder->arena, splice->sum_places, place, error);
}

typedef struct {
  const Splice *splice;
  Output *output;
} Pouring;

static bool write_run(void *context, size_t index, const void *bytes, size_t size, Error *error) {
  const Pouring *pouring = context;
  RunningSum *sum = pouring->splice->sums.items[index];
  if (sum) sum->value = checksum_extend(sum->kind, sum->value, bytes, size);
  return output_write(pouring->output, bytes, size, error);
}

bool splice_write(const Splice *splice, Output *output, Error *error) {
  if (!output_reserve(output, splice->size, error)) return false;
  if (!output_write(output, splice->head.data, splice->head.size, error)) return false;
  Pouring pouring = {splice, output};
  if (!items_stream(splice->runs.items, splice->runs.count, write_run, &pouring, error))
    return false;
  for (size_t i = 0; i < splice->sum_places.count; i++) {
    SumPlace place = splice->sum_places.items[i];
    if (!output_seek(output, place.offset, error)) return false;
    if (!output_write(output, &place.sum->value, sizeof place.sum->value, error)) return false;
  }
  return true;
}
