#include "ops/schemes/whole.h"

#include <xxhash.h>

#include "model/variable.h"
#include "ops/schemes/settings.h"

// Other libraries use the same names for other things.
static bool check_method(Draft *draft, Error *error) {
  const Scheme *scheme = draft->scheme;
  Text method = json_text(json_get(draft->settings, "quant_method"));
  if (scheme->describe && (!method.data || text_is_any(method, scheme->methods))) return true;
  if (method.data) draft->scheme_name = method.data;
  return undecoded(error,
                   "its parts are laid out in a way that is not decoded (the scheme is '%s'), or "
                   "some are in a shard that was not named",
                   shown(text_of(draft->scheme_name)).text);
}

static Tensor *decode(Checkpoint *checkpoint, Draft *draft, Error *error) {
  Buffer name = {0};
  bool ok = scheme_find_parts(draft->scheme, checkpoint, draft->stem, &name, &draft->parts, error);
  buffer_free(&name);
  if (!ok || !checkpoint_quantization_settings(checkpoint, &draft->settings, error)) return NULL;
  if (!check_method(draft, error) || !draft->scheme->describe(draft, error)) return NULL;
  return draft_finish(draft, error);
}

// Turns what the draft says of the codes' axes into the same of the weight's.
static bool keep_axes(const Draft *draft, Shape axes, Arena *arena, Shape *kept, Error *error) {
  int64_t *dims = arena_copy(arena, axes.dims, (size_t)axes.rank * sizeof *dims, error);
  if (!dims) return false;
  if (draft->is_transposed) {
    dims[axes.rank - 2] = axes.dims[axes.rank - 1];
    dims[axes.rank - 1] = axes.dims[axes.rank - 2];
  }
  *kept = (Shape){axes.rank, dims};
  return true;
}

// Puts off the failure in `error`, unless trying again might end otherwise.
static Tensor *new_flawed(const Assembly *assembly, const Draft *draft, Error *error) {
  if (error->fault == FAULT_CHANGED || error->fault == FAULT_UNREADABLE || error_is_fatal(error))
    return NULL;
  const Tensor *codes = assembly->parts.items[0];
  Arena *arena = &codes->owner->arena;
  Tensor flawed = {.dtype = DTYPE(FLOAT32), .shape = codes->shape, .owner = codes->owner};
  flawed.pieces = codes->pieces;
  if (!tensor_defer(&flawed, error)) return NULL;
  bool has_shape = draft->shape.count > 0;
  if (has_shape && !keep_axes(draft, numbers_shape(&draft->shape), arena, &flawed.shape, error))
    return NULL;
  flawed.elements = shape_elements(flawed.shape);
  flawed.bytes = dtype_bytes(flawed.dtype, flawed.elements);
  return arena_copy(arena, &flawed, sizeof flawed, error);
}

// What is computed from it then holds its variable, and not that of the codes.
static bool make_own_origin(Tensor *whole, Error *error) {
  Derivation derivation = *whole->derivation;
  derivation.origin = whole;
  whole->derivation = arena_copy(&whole->owner->arena, &derivation, sizeof derivation, error);
  return whole->derivation;
}

static bool add_variable(const Assembly *assembly, Tensor *whole, Error *error) {
  Variable *of_codes;
  if (!tensor_variable(assembly->parts.items[0], &of_codes, error)) return false;
  Variable variable = {.owner = whole->owner,
                       .name = assembly->name,
                       .dtype = assembly->parts.items[0]->dtype,
                       .shape = assembly->has_shape ? whole->shape : (Shape){.rank = -1},
                       .trainable = NOT_RECORDED,
                       .synchronization = NOT_RECORDED,
                       .aggregation = NOT_RECORDED,
                       .tensor = whole,
                       .role = of_codes ? of_codes->role : ROLE_MODEL};
  whole->variable = arena_copy(&whole->owner->arena, &variable, sizeof variable, error);
  return whole->variable;
}

static bool keep_settings(Assembly *assembly, const Draft *draft, Arena *arena, Error *error) {
  assembly->bits = draft->bits;
  assembly->zero_offset = draft->quantization.zero_point.number;
  Shape block = {draft->is_flat ? 1 : draft->shape.count, draft->block};
  return keep_axes(draft, block, arena, &assembly->block, error);
}

static Tensor *build(Assembly *assembly, Draft *draft, Error *error) {
  Checkpoint *checkpoint = assembly->parts.items[0]->owner;
  Arena *arena = &checkpoint->arena;
  Tensor *whole = decode(checkpoint, draft, error);
  if (!whole)
    whole = new_flawed(assembly, draft, error);
  else if (!make_own_origin(whole, error) || !keep_settings(assembly, draft, arena, error))
    return NULL;
  if (!whole) return NULL;
  whole->name = assembly->name;
  whole->assembly = assembly;
  assembly->has_shape = draft->shape.count > 0;
  const char *scheme = draft->scheme_name;
  assembly->scheme_name = arena_copy(arena, scheme, strlen(scheme) + 1, error);
  return assembly->scheme_name && add_variable(assembly, whole, error) ? whole : NULL;
}

Tensor *assembly_whole(Assembly *assembly, Error *error) {
  if (assembly->whole) return assembly->whole;
  Arena scratch = {0};
  Draft draft = {.scheme = assembly->scheme,
                 .scheme_name = assembly->scheme->name,
                 .stem = assembly->stem,
                 .scratch = &scratch};
  assembly->whole = build(assembly, &draft, error);
  arena_free(&scratch);
  if (!assembly->whole) error_blame(error, assembly->parts.items[0]->owner->name, assembly->name);
  return assembly->whole;
}

// Stored refs hold this number, so how it is made must never change.
bool assembly_fingerprint(const Assembly *assembly, uint64_t *fingerprint, Error *error) {
  uint64_t sum = 0;
  for (size_t i = 0; i < assembly->parts.count; i++) {
    uint64_t mark;
    if (!tensor_fingerprint(assembly->parts.items[i], &mark, error)) return false;
    sum += mark;
  }
  int64_t settings[2 + MAX_RANK] = {assembly->bits, (int64_t)assembly->zero_offset};
  for (int axis = 0; axis < assembly->block.rank; axis++)
    settings[2 + axis] = assembly->block.dims[axis];
  size_t size = (size_t)(2 + assembly->block.rank) * sizeof *settings;
  *fingerprint = XXH3_64bits_withSeed(settings, size, sum);
  return true;
}
