#include "ops/matrix.h"

#include <stdlib.h>

#include "base/pages.h"
#include "ops/elementwise.h"

Tensor *matrix_of(Checkpoint *holder, Tensor *tensor, const Operation *operation, Error *error) {
  if (tensor->shape.rank == 2) return real_numbers_of(holder, tensor, error);
  misuse(error, "tensor_%s takes two axes, but '%s' has the shape %s; tensor_reshape it first",
         operation->name, shown(tensor->name).text, shape_shown(tensor->shape).text);
  return NULL;
}

static Cache *cache_of(const Checkpoint *holder) { return &holder->snapshot->storage->panels; }

static void drop_panels(void *holder) { cache_drop_file(cache_of(holder), holder); }

bool panels_prepare(Checkpoint *holder, Error *error) {
  return checkpoint_add_cleanup(holder, drop_panels, holder, error);
}

static void *make_panel(void *context, size_t *bytes, CacheFreer **free_value, Error *error) {
  const Panel *panel = context;
  *bytes = divide_up(panel->bytes, CACHE_LINE) * CACHE_LINE;
  *free_value = free;
  void *values = aligned_alloc(CACHE_LINE, *bytes);
  if (values ? panel->fill(panel, values, error) : fail_memory(error)) return values;
  free(values);
  return NULL;
}

CacheEntry *panel_hold(Panel *panel, Error *error) {
  const Checkpoint *holder = panel->tensor->owner;
  const int64_t *start = panel->box.start;
  CacheKey key = {holder, {(uintptr_t)panel->tensor, (uint64_t)start[0], (uint64_t)start[1]}};
  return cache_hold(cache_of(holder), &key, make_panel, panel, error);
}

void panel_let_go(const Panel *panel, CacheEntry *entry) {
  cache_let_go(cache_of(panel->tensor->owner), entry);
}
