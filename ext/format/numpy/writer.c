#include "container/zip.h"
#include "format/numpy/npy.h"
#include "format/zip_patch.h"
#include "read/content.h"

enum { LONGEST_NAME = UINT16_MAX - 4, WINDOW_BYTES = 16 * MIB };

typedef struct {
  Tensor *tensor;
  Text header;
  Buffer *chunk; // shared: members are written one at a time
} Member;

static bool holds(const Tensor *tensor) { return tensor_has_values(tensor) && tensor->dtype->npy; }

// The name becomes a member's path, which an unzip program would follow.
static const char *name_problem(Text name) {
  if (!is_utf8(name) || name.size > LONGEST_NAME) return "is too long, or is not UTF-8";
  bool has_drive = name.size > 1 && name.data[1] == ':' && is_letter(*name.data);
  for (size_t i = 0; i < name.size; i++)
    if ((uint8_t)name.data[i] < ' ' || name.data[i] == '\\')
      return "has a control character or a backslash";
  return name.size && (has_drive || !path_stays_inside(name))
             ? "would be a path that leads out of the zip"
             : NULL;
}

static bool produce(void *context, uint64_t offset, Text *bytes, Error *error) {
  const Member *member = context;
  Tensor *tensor = member->tensor;
  *bytes = member->header;
  if (offset < member->header.size) return tensor_prepare(tensor, error);
  uint64_t first = (offset - member->header.size) / tensor->dtype->size;
  uint64_t count = min_u64(WINDOW_BYTES / tensor->dtype->size, tensor->elements - first);
  member->chunk->size = 0;
  void *space = buffer_extend(member->chunk, count * tensor->dtype->size);
  *bytes = buffer_text(member->chunk);
  return buffer_ok(member->chunk, error) && tensor_load_range(tensor, first, count, space, error);
}

static bool plan_member(const WriteItem *item, Arena *arena, Buffer *chunk, NewZipMember *planned,
                        Error *error) {
  Member *member = NEW(arena, Member, 1, error);
  chunk->size = 0;
  npy_add_header(chunk, item->tensor->dtype->npy, item->tensor->shape);
  if (!member || !buffer_ok(chunk, error) ||
      !arena_text(arena, buffer_text(chunk), &member->header, error))
    return false;
  member->tensor = item->tensor;
  member->chunk = chunk;
  *planned = (NewZipMember){path_with(arena, item->name, ".npy", error),
                            chunk->size + item->tensor->bytes, produce, member};
  return planned->name;
}

static bool write_npz(const WriteJob *job, Error *error) {
  NewZipMember *members = NEW(job->arena, NewZipMember, job->n_items, error);
  Buffer chunk = {0};
  bool ok = members;
  for (size_t i = 0; ok && i < job->n_items; i++)
    ok = plan_member(&job->items[i], job->arena, &chunk, &members[i], error);
  Output *output = ok ? publication_create(job->publication, job->path, error) : NULL;
  ok = output && zip_write(output, members, job->n_items, job->arena, error);
  buffer_free(&chunk);
  return ok;
}

const Writer npz_writer = {
    .option = "npz",
    .suffix = ".npz",
    .holds = holds,
    .name_problem = name_problem,
    .write = write_npz,
};

// A member that stays is inflated, if it was compressed.
static bool plan_old_member(Checkpoint *holder, ZipMember *old, Buffer *chunk,
                            NewZipMember *planned, Error *error) {
  Member *member = NEW(&holder->arena, Member, 1, error);
  if (!member || !zip_locate(old, error)) return false;
  member->chunk = chunk;
  member->tensor = bytes_as_tensor(holder, old->name, &old->extent, 0, old->extent.size, error);
  *planned = (NewZipMember){old->name.data, old->extent.size, produce, member};
  return member->tensor;
}

static bool plan_members(const PatchJob *job, const PatchFile *file, Buffer *chunk,
                         NewZipMember *members, Error *error) {
  const ZipArchive *archive = file->state;
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    if (!placement->replacement) continue;
    WriteItem item = {.name = placement->old->name, .tensor = placement->replacement};
    size_t place = (size_t)(member_of_piece(archive, placement->piece) - archive->members);
    if (!plan_member(&item, &job->holder->arena, chunk, &members[place], error)) return false;
  }
  for (size_t i = 0; i < archive->n_members; i++)
    if (!members[i].name &&
        !plan_old_member(job->holder, &archive->members[i], chunk, &members[i], error))
      return false;
  return true;
}

static bool write_anew(const PatchJob *job, const PatchFile *file, Output *output, Error *error) {
  const ZipArchive *archive = file->state;
  Arena *arena = &job->holder->arena;
  NewZipMember *members = NEW(arena, NewZipMember, archive->n_members, error);
  Buffer chunk = {0};
  bool ok = members && plan_members(job, file, &chunk, members, error) &&
            zip_write(output, members, archive->n_members, arena, error);
  buffer_free(&chunk);
  return ok;
}

// New values go where the old ones were, if they all fit there.
static bool plan_patch(PatchJob *job, PatchFile *file, Error *error) {
  const ZipArchive *archive = patch_find_archive(job, file);
  if (!archive)
    return fail(error, FAULT_UNSUPPORTED, "it is one array, and only an .npz can be patched");
  if (text_ends_folded(text_of(file->path), ".npy"))
    return misuse(error, "its copy is an .npz too, and can't be named as an .npy");
  bool all_fit = true;
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    if (!placement->replacement) continue;
    if (!holds(placement->old) || !member_of_piece(archive, placement->piece))
      return refuse_replacing(placement->old, "it is not of one of NumPy's numeric dtypes", error);
    all_fit &=
        !placement_is_resized(placement) && !storage_problem(placement->old, placement->piece);
  }
  if (all_fit) return patch_plan_zip(job, file, archive, error);
  file->state = (void *)archive;
  file->write = write_anew;
  return true;
}

const Patcher npz_patcher = {.plan = plan_patch, .shape_problem = no_shape_problem};
