// libzip pulls a member's bytes, so they are loaded a window at a time.
#include "format/spliced_zip.h"

#include "read/content.h"

enum { WINDOW_BYTES = 16 * MIB };

typedef struct {
  const Splice *splice;
  size_t run;
  uint64_t n_given; // of that run's elements
  Buffer *window;   // shared: members are written one at a time
} Cursor;

static bool produce(void *context, uint64_t offset, Text *bytes, Error *error) {
  Cursor *cursor = context;
  const Splice *splice = cursor->splice;
  *bytes = splice->head;
  // A member may end with its head, and its tensor must be sound all the same.
  if (offset < splice->head.size) return tensor_prepare(splice->runs.items[0].tensor, error);
  while (cursor->n_given == splice->runs.items[cursor->run].tensor->elements) {
    cursor->run++;
    cursor->n_given = 0;
  }
  Tensor *tensor = splice->runs.items[cursor->run].tensor;
  uint64_t first = cursor->n_given;
  uint64_t count = min_u64(WINDOW_BYTES / tensor->dtype->size, tensor->elements - first);
  cursor->n_given += count;
  cursor->window->size = 0;
  void *space = buffer_extend(cursor->window, count * tensor->dtype->size);
  *bytes = buffer_text(cursor->window);
  return buffer_ok(cursor->window, error) && tensor_load_range(tensor, first, count, space, error);
}

bool spliced_zip_write(Output *output, const SplicedMember *members, size_t count, Arena *arena,
                       Error *error) {
  NewZipMember *planned = NEW(arena, NewZipMember, count, error);
  Cursor *cursors = planned ? NEW(arena, Cursor, count, error) : NULL;
  if (!cursors) return false;
  Buffer window = {0};
  for (size_t i = 0; i < count; i++) {
    cursors[i] = (Cursor){&members[i].splice, .window = &window};
    planned[i] = (NewZipMember){members[i].name, members[i].splice.size, produce, &cursors[i]};
  }
  bool ok = zip_write(output, planned, count, arena, error);
  buffer_free(&window);
  return ok;
}
