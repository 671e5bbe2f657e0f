#include "ops/schemes/assembly.h"

#include "model/format.h"
#include "ops/schemes/table.h"

// Whether the tensor's name is one that tells of the scheme.
static bool has_mark(const Tensor *tensor, const Scheme *scheme) {
  Text name = tensor->name, mark = scheme->mark;
  // Every name is tried with every scheme, and the last letter rules nearly all of them out.
  if (name.size < mark.size || name.data[name.size - 1] != mark.data[mark.size - 1]) return false;
  return text_equal(text_from(name, name.size - mark.size), mark);
}

static bool has_any_mark(const Tensor *tensor) {
  for (size_t i = 0; i < n_schemes; i++)
    if (has_mark(tensor, &schemes[i])) return true;
  return false;
}

static bool add_part(Assembly *assembly, Tensor *part) {
  if (part) assembly->parts.items[assembly->parts.count++] = part;
  return !part || !part->assembly;
}

// False if one of them is taken already.
static bool list_parts(Assembly *assembly, const Parts *parts) {
  for (size_t i = 0; i < COUNT(parts->of); i++)
    if (!add_part(assembly, parts->of[i])) return false;
  for (size_t i = 0; i < COUNT(parts->others); i++)
    if (!add_part(assembly, parts->others[i])) return false;
  return true;
}

static bool keep(Checkpoint *checkpoint, Assembly found, Error *error) {
  Arena *arena = &checkpoint->arena;
  size_t size = found.parts.count * sizeof(Tensor *);
  found.parts.items = arena_copy(arena, found.parts.items, size, error);
  if (!found.parts.items || !arena_text(arena, found.name, &found.name, error)) return false;
  Assembly *assembly = arena_copy(arena, &found, sizeof found, error);
  size_t place = checkpoint->assemblies.count;
  if (!assembly || !APPEND(arena, checkpoint->assemblies, assembly, error)) return false;
  if (!name_index_add(&checkpoint->by_assembly_name, arena, found.name, place, error)) return false;
  for (size_t i = 0; i < found.parts.count; i++) found.parts.items[i]->assembly = assembly;
  return true;
}

static bool try_scheme(Tensor *marked, const Scheme *scheme, Buffer *name, Error *error) {
  Checkpoint *checkpoint = marked->owner;
  Text stem = text_head(marked->name, marked->name.size - scheme->mark.size);
  Parts parts;
  if (!scheme_find_parts(scheme, checkpoint, stem, name, &parts, error)) return false;
  if (!parts.of[CODES] || (scheme->fits && !scheme->fits(&parts))) return true;
  if (!spell_part(name, stem, scheme->weight, error)) return false;
  Tensor *listed[N_PARTS + MOST_OTHER_PARTS];
  Assembly found = {scheme, stem, buffer_text(name), .parts = {listed, 0}};
  // Where the weight is there unquantized too, a loader takes that.
  const Tensor *namesake = checkpoint_find(checkpoint, found.name);
  bool is_free = !namesake || namesake == parts.of[CODES];
  if (!is_free || checkpoint_assembly_named(checkpoint, found.name)) return true;
  return !list_parts(&found, &parts) || keep(checkpoint, found, error);
}

static bool find_all(Checkpoint *checkpoint, Arena *scratch, Buffer *name, Error *error) {
  LIST(Tensor *) marked = {0};
  for (size_t i = 0; i < checkpoint->tensors.count; i++) {
    Tensor *tensor = checkpoint->tensors.items[i];
    if (has_any_mark(tensor) && !APPEND(scratch, marked, tensor, error)) return false;
  }
  if (marked.count && !checkpoint_index(checkpoint, error)) return false;
  for (const Scheme *scheme = schemes; scheme < schemes + n_schemes; scheme++) {
    for (size_t i = 0; i < marked.count; i++) {
      Tensor *tensor = marked.items[i];
      if (tensor->assembly || !has_mark(tensor, scheme)) continue;
      if (!try_scheme(tensor, scheme, name, error)) return false;
    }
  }
  return true;
}

bool checkpoint_find_assemblies(Checkpoint *checkpoint, Error *error) {
  // The holder of a ref has no format.
  if (checkpoint->has_assemblies || !checkpoint->format || !checkpoint->format->takes_config)
    return true;
  const Format *format = checkpoint->format;
  if (format->mark_bare_parts && !format->mark_bare_parts(checkpoint, error)) return false;
  Arena scratch = {0};
  Buffer name = {0};
  checkpoint->has_assemblies = find_all(checkpoint, &scratch, &name, error);
  arena_free(&scratch);
  buffer_free(&name);
  return checkpoint->has_assemblies;
}

Assembly *checkpoint_assembly_named(const Checkpoint *checkpoint, Text name) {
  const NameEntry *entry = name_index_find(&checkpoint->by_assembly_name, name);
  return entry ? checkpoint->assemblies.items[entry->value] : NULL;
}

bool tensor_assembly(Tensor *tensor, Assembly **assembly, Error *error) {
  if (!checkpoint_find_assemblies(tensor->owner, error)) return false;
  *assembly = tensor->assembly;
  return true;
}

bool check_is_no_quantized_part(Tensor *tensor, const char *verb, Error *error) {
  Tensor *origin = tensor_origin(tensor);
  if (!origin) return true;
  if (!checkpoint_find_assemblies(origin->owner, error)) return false;
  if (origin->is_bare_part) {
    misuse(error,
           "it is a part of a quantized layer, and can't be %s; use the model that was quantized",
           verb);
    return blame_tensor(origin, error);
  }
  if (!tensor_is_part(origin)) return true;
  misuse(error,
         "it is a part of the quantized weight '%s', and can't be %s; that weight's real values "
         "are in variables.ref",
         shown(origin->assembly->name).text, verb);
  return blame_tensor(origin, error);
}
