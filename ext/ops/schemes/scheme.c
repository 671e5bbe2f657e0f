#include "ops/schemes/scheme.h"

bool spell_part(Buffer *name, Text stem, const char *ending, Error *error) {
  name->size = 0;
  buffer_add_text(name, stem);
  buffer_add_text(name, text_of(ending));
  return buffer_ok(name, error);
}

static bool find_part(const Checkpoint *checkpoint, Text stem, const char *ending, Buffer *name,
                      Tensor **part, Error *error) {
  if (!ending) return true;
  if (!spell_part(name, stem, ending, error)) return false;
  *part = checkpoint_find(checkpoint, buffer_text(name));
  return true;
}

bool scheme_find_parts(const Scheme *scheme, const Checkpoint *checkpoint, Text stem, Buffer *name,
                       Parts *parts, Error *error) {
  *parts = (Parts){0};
  for (Part part = CODES; part < N_PARTS; part++) {
    if (!find_part(checkpoint, stem, scheme->parts[part], name, &parts->of[part], error))
      return false;
    if (!parts->of[CODES]) return true;
  }
  for (size_t i = 0; scheme->others && scheme->others[i]; i++)
    if (!find_part(checkpoint, stem, scheme->others[i], name, &parts->others[i], error))
      return false;
  return true;
}
