#include "container/zip.h"
#include "format/numpy/npy.h"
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
  if (offset == 0) return tensor_prepare(tensor, error);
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
