#include "write/replacements.h"

#include "format/safetensors/types.h"
#include "model/object_graph.h"
#include "model/variable.h"
#include "ops/operations.h"
#include "ops/schemes/assembly.h"
#include "write/copies.h"
#include "write/dequantize.h"
#include "write/items.h"

static bool is_quantized(const Tensor *tensor) {
  bool is_part = tensor->assembly || tensor->is_bare_part;
  return is_part || tensor->quantization || tensor->dtype->kind == KIND_BLOCK;
}

static bool check_is_replaceable(const Tensor *old, Error *error) {
  if (text_is(old->name, OBJECT_GRAPH_KEY))
    return misuse(error, "the object graph goes along as it is, and can't be replaced");
  if (is_quantized(old))
    return misuse(error, "it is quantized, or a part of a weight that is, and can't be replaced");
  return tensor_has_values(old) || misuse(error, "it can't be replaced, since it is not decoded");
}

static bool check_shape(const Tensor *old, const Tensor *new, Error *error) {
  if (shape_equal(old->shape, new->shape)) return true;
  const Patcher *patcher = old->owner->format->patcher;
  const char *problem =
      patcher->shape_problem ? patcher->shape_problem(old) : "a shape can't change in this format";
  return !problem || misuse(error, "it is %s and its replacement is %s, but %s",
                            shape_shown(old->shape).text, shape_shown(new->shape).text, problem);
}

static Tensor *fit_to(Checkpoint *holder, const Tensor *old, Tensor *given, Error *error) {
  Operand operands[MAX_PARAMETERS] = {{true, .tensor = given}, {true, .dtype = old->dtype}};
  bool fits = check_is_replaceable(old, error) && check_shape(old, given, error);
  if (fits && !tensor_has_values(given)) fits = misuse(error, "its replacement is not decoded");
  // Codes would lose their scales.
  if (fits && !given->derivation)
    fits = check_is_no_quantized_part(given, "put in place of a plain tensor", error);
  Tensor *cast = fits ? cast_operation.build(holder, operands, error) : NULL;
  if (!cast) blame_tensor(old, error);
  return cast;
}

static bool add_new(PatchJob *patch, WriteItem item, Error *error) {
  const Checkpoint *base = patch->base;
  if (!patch->may_add)
    return misuse(error, "%s has no tensor named '%s'. Use the `name` column of tensors()",
                  base->name, shown(item.name).text);
  if (base->format != &safetensors_format)
    return misuse(error, "'%s' can be added only to a model in safetensors, which %s is not",
                  shown(item.name).text, base->name);
  return check_is_held(&safetensors_writer, item.name, item.tensor, error) &&
         APPEND(&patch->holder->arena, patch->additions, item, error);
}

static bool match_items(PatchJob *patch, const WriteJob *job, Error *error) {
  const Checkpoint *base = patch->base;
  NameIndex places = {0};
  for (size_t i = 0; i < base->tensors.count; i++)
    if (!name_index_add(&places, job->arena, base->tensors.items[i]->name, i, error)) return false;
  for (const WriteItem *item = job->items; item < job->items + job->n_items; item++) {
    Assembly *assembly = checkpoint_assembly_named(base, item->name);
    if (assembly && !patch->dequantizes)
      return misuse(
          error, "'%s' is quantized in %s, and can't be replaced without the option `dequantize`",
          shown(item->name).text, base->name);
    const NameEntry *entry =
        name_index_find(&places, assembly ? assembly->parts.items[0]->name : item->name);
    if (!entry) {
      if (!add_new(patch, *item, error)) return false;
      continue;
    }
    if (entry->next)
      return misuse(error, "%s has several tensors named '%s'", base->name, shown(item->name).text);
    Tensor *old = base->tensors.items[entry->value];
    patch->replacements[entry->value] = assembly ? fit_to_whole(assembly, item->tensor, error)
                                                 : fit_to(job->holder, old, item->tensor, error);
    if (!patch->replacements[entry->value]) return false;
  }
  return !patch->dequantizes || check_all_are_dequantized(patch, error);
}

static bool list_result(const PatchJob *patch, WriteJob *job, Error *error) {
  size_t n_old = patch->base->tensors.count;
  job->n_items = n_old + patch->additions.count;
  job->items = NEW(job->arena, WriteItem, job->n_items, error);
  if (!job->items) return false;
  for (size_t i = 0; i < n_old; i++) {
    Tensor *old = patch->base->tensors.items[i], *new = patch->replacements[i];
    job->items[i] = (WriteItem){.name = old->name, .tensor = new ? new : old};
  }
  for (size_t i = n_old; i < job->n_items; i++) job->items[i] = patch->additions.items[i - n_old];
  return true;
}

bool read_replacements(Catalog *catalog, Text tensors, PatchJob *patch, WriteJob *job,
                       Error *error) {
  if (!checkpoint_find_assemblies(patch->base, error)) return false;
  if (patch->dequantizes && !check_can_dequantize(patch->base, error)) return false;
  patch->replacements = NEW(job->arena, Tensor *, patch->base->tensors.count, error);
  if (!patch->replacements || !read_items(catalog, tensors, patch->base, job, error)) return false;
  return match_items(patch, job, error) && spread_to_copies(patch, error) &&
         list_result(patch, job, error);
}
