#include "format/patch.h"

#include <assert.h>

#include "ops/operations.h"

const char *no_shape_problem(const Tensor *old) {
  (void)old;
  return NULL;
}

PatchFile *patch_add_file(PatchJob *job, File *source, Error *error) {
  Arena *arena = &job->holder->arena;
  PatchFile *file = NEW(arena, PatchFile, 1, error);
  if (!file) return NULL;
  *file = (PatchFile){.source = source, .splice.holder = job->holder};
  if (!name_index_add(&job->by_source, arena, text_of(source->path), job->files.count, error))
    return NULL;
  return APPEND(arena, job->files, file, error) ? file : NULL;
}

PatchFile *patch_find_file(const PatchJob *job, const char *source_path) {
  const NameEntry *entry = name_index_find(&job->by_source, text_of(source_path));
  return entry ? job->files.items[entry->value] : NULL;
}

bool patch_resizes(const PatchFile *file) {
  for (size_t i = 0; i < file->placements.count; i++)
    if (placement_is_resized(&file->placements.items[i])) return true;
  return false;
}

bool refuse_replacing(const Tensor *old, const char *reason, Error *error) {
  error_set(error, FAULT_UNSUPPORTED, "it can't be replaced, since %s", reason);
  return blame_tensor(old, error);
}

Tensor *patch_piece_values(PatchJob *job, const Placement *placement, Error *error) {
  const Tensor *old = placement->old;
  const Piece *piece = placement->piece;
  if (shape_equal(piece_shape(old, piece), old->shape)) return placement->replacement;
  if (placement_is_resized(placement)) {
    refuse_replacing(old, "it is stored in slices, which another shape would not fit", error);
    return NULL;
  }
  Buffer ranges = {0};
  for (int axis = 0; axis < old->shape.rank; axis++) {
    int64_t start = piece_start(piece, axis);
    buffer_printf(&ranges, "%s%" PRId64 ":%" PRId64, axis ? "," : "", start,
                  start + piece->region.dims[axis]);
  }
  Operand operands[MAX_PARAMETERS] = {{true, .tensor = placement->replacement}, {.is_given = true}};
  bool ok = buffer_ok(&ranges, error) &&
            arena_text(&job->holder->arena, buffer_text(&ranges), &operands[1].slice, error);
  buffer_free(&ranges);
  return ok ? slice_operation.build(job->holder, operands, error) : NULL;
}

// The axes from the longest stride to the shortest. False if the view has gaps or repeats.
static bool find_stored_axes(Shape shape, const int64_t *strides, int64_t *axes) {
  AxisOrder order = order_of_strides(shape.rank, strides);
  int64_t packed[MAX_RANK];
  packed_strides(shape, &order, packed);
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.dims[axis] > 1 && strides[axis] != packed[axis]) return false;
  for (int place = 0; place < shape.rank; place++) axes[place] = order.axes[place];
  return true;
}

static Tensor *in_stored_order(PatchJob *job, const Placement *placement, Tensor *values,
                               Error *error) {
  const int64_t *strides = placement->piece->encoding.strides;
  if (!strides || values->elements == 0) return values;
  int64_t *axes = NEW(&job->holder->arena, int64_t, (size_t)values->shape.rank, error);
  if (!axes) return NULL;
  if (!find_stored_axes(values->shape, strides, axes)) {
    refuse_replacing(placement->old, "it is a view that skips or repeats elements of its storage",
                     error);
    return NULL;
  }
  Operand operands[MAX_PARAMETERS] = {{true, .tensor = values},
                                      {true, .numbers = {values->shape.rank, axes}}};
  return transpose_operation.build(job->holder, operands, error);
}

const char *storage_problem(const Tensor *old, const Piece *piece) {
  const Encoding *encoding = &piece->encoding;
  if (old->is_grid) return "it is stored in chunks";
  if (piece->is_in_header) return "it is stored inside its header";
  if (encoding->fills) return "the file keeps no room for its values";
  if (encoding->is_big_endian) return "it is big-endian";
  if (encoding->is_packed) return "its elements share bytes";
  if (encoding->negates_real || encoding->negates_imaginary)
    return "it is a negated or conjugated view";
  return encoding->kind == ENCODING_RAW ? NULL : "it is not stored as plain numbers";
}

bool patch_edit(PatchJob *job, const Placement *placement, Edit *edit, Error *error) {
  const Piece *piece = placement->piece;
  const char *problem = storage_problem(placement->old, piece);
  if (problem) return refuse_replacing(placement->old, problem, error);
  uint64_t elements = shape_elements(piece_shape(placement->old, piece));
  bool fits =
      piece->encoding.strides || piece->size == dtype_bytes(placement->old->dtype, elements);
  if (!fits)
    return refuse_replacing(placement->old, "its size in the file doesn't fit its shape", error);
  Tensor *values = patch_piece_values(job, placement, error);
  if (values) values = in_stored_order(job, placement, values, error);
  *edit = (Edit){piece->offset, piece->size, placement->old->name, values,
                 .source = placement->replacement};
  return values;
}

bool patch_file_edits(PatchJob *job, const PatchFile *file, Edits *edits, Error *error) {
  *edits = (Edits){0};
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    if (!placement_has_effect(placement)) continue;
    Edit edit;
    if (!patch_edit(job, placement, &edit, error)) return false;
    assert(!placement->piece->extent->compression);
    edit.offset += placement->piece->extent->offset;
    if (!APPEND(&job->holder->arena, *edits, edit, error)) return false;
  }
  return edits_arrange(edits, error);
}

bool patch_plan_in_place(PatchJob *job, PatchFile *file, Error *error) {
  Edits edits;
  if (!patch_file_edits(job, file, &edits, error)) return false;
  Extent *whole = checkpoint_add_extent(job->holder, whole_file(file->source), error);
  return whole && splice_add_edited(&file->splice, whole, 0, &edits, NULL, error);
}
