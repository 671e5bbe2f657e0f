#include "format/numpy/npy.h"
#include "format/zip_patch.h"

enum { LONGEST_NAME = UINT16_MAX - 4 };

static bool holds(const Tensor *tensor) { return tensor_has_values(tensor) && tensor->dtype->npy; }

// The name becomes a member's path, which an unzip program would follow.
static const char *name_problem(Text name) {
  if (!is_utf8(name) || name.size > LONGEST_NAME) return "is too long, or is not UTF-8";
  bool has_drive = name.size > 1 && name.data[1] == ':' && is_letter(*name.data);
  for (size_t i = 0; i < name.size; i++)
    if ((uint8_t)name.data[i] < ' ' || name.data[i] == '\\')
      return "has a control character or a backslash";
  // To an unzip program, "a://b" is just a path.
  Text path =
      is_url(name) ? text_from(name, url_take_apart(name).scheme.size - strlen("://")) : name;
  return name.size && (has_drive || !path_stays_inside(path))
             ? "would be a path that leads out of the zip"
             : NULL;
}

// The member borrows the item.
static bool plan_member(WriteItem *item, Arena *arena, SplicedMember *member, Error *error) {
  Splice *splice = &member->splice;
  Buffer header = {0};
  npy_add_header(&header, item->tensor->dtype->npy, item->tensor->shape);
  bool ok =
      buffer_ok(&header, error) && arena_text(arena, buffer_text(&header), &splice->head, error);
  buffer_free(&header);
  splice->runs.items = item;
  splice->runs.count = 1;
  splice->size = splice->head.size + item->tensor->bytes;
  if (ok) member->name = path_with(arena, item->name, ".npy", error);
  return ok && member->name;
}

static bool write_npz(const WriteJob *job, Error *error) {
  SplicedMember *members = NEW(job->arena, SplicedMember, job->n_items, error);
  if (!members) return false;
  for (size_t i = 0; i < job->n_items; i++)
    if (!plan_member(&job->items[i], job->arena, &members[i], error)) return false;
  Output *output = publication_create(job->publication, job->path, error);
  return output && spliced_zip_write(output, members, job->n_items, job->arena, error);
}

const Writer npz_writer = {
    .option = "npz",
    .suffix = ".npz",
    .holds = holds,
    .name_problem = name_problem,
    .write = write_npz,
};

static bool plan_new_members(PatchJob *job, PatchFile *file, const ZipArchive *archive,
                             Error *error) {
  Arena *arena = &job->holder->arena;
  SplicedMember *members = NEW(arena, SplicedMember, archive->n_members, error);
  if (!members) return false;
  for (size_t i = 0; i < file->placements.count; i++) {
    const Placement *placement = &file->placements.items[i];
    if (!placement->replacement) continue;
    WriteItem *item = NEW(arena, WriteItem, 1, error);
    if (!item) return false;
    *item = (WriteItem){.name = placement->old->name, .tensor = placement->replacement};
    size_t place = (size_t)(member_of_piece(archive, placement->piece) - archive->members);
    if (!plan_member(item, arena, &members[place], error)) return false;
  }
  return patch_plan_new_zip(job, file, archive, members, error);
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
  return plan_new_members(job, file, archive, error);
}

const Patcher npz_patcher = {.plan = plan_patch, .shape_problem = no_shape_problem};
