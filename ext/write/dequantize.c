#include "write/dequantize.h"

#include "format/safetensors/types.h"
#include "ops/schemes/whole.h"

bool check_can_dequantize(Checkpoint *base, Error *error) {
  if (!checkpoint_find_assemblies(base, error)) return false;
  if (base->assemblies.count == 0)
    return misuse(error, "%s has no weight that is stored as several tensors, to dequantize",
                  base->name);
  if (base->format == &safetensors_format) return true;
  return misuse(error,
                "`dequantize` is for a model in safetensors, which %s is not. Give variables.ref "
                "to tensor_write instead",
                base->name);
}

Tensor *fit_to_whole(Assembly *assembly, Tensor *given, Error *error) {
  const Tensor *whole = assembly_whole(assembly, error);
  if (!whole) return NULL;
  bool is_held = !given->quantization && safetensors_writer.holds(given);
  if (is_held && shape_equal(whole->shape, given->shape)) return given;
  misuse(error, "it is %s, and can't be replaced by %s %s", shape_shown(whole->shape).text,
         given->dtype->name, shape_shown(given->shape).text);
  blame_tensor(whole, error);
  return NULL;
}

static bool holds_codes(const Tensor *tensor) {
  return tensor_is_part(tensor) && tensor == tensor->assembly->parts.items[0];
}

bool check_all_are_dequantized(const PatchJob *patch, Error *error) {
  for (size_t i = 0; i < patch->base->tensors.count; i++) {
    const Tensor *tensor = patch->base->tensors.items[i];
    if (holds_codes(tensor) && !patch->replacements[i])
      return misuse(error, "`dequantize` needs a ref for every quantized weight, and '%s' has none",
                    shown(tensor->assembly->name).text);
  }
  return true;
}

static Json *without_own_settings(const Json *config, Error *error) {
  static const char *const keys[] = {"quantization_config", "compression_config", NULL};
  Json *copy = json_new(config->children.arena, json_object(), error);
  for (const Json *member = json_first(config); copy && member; member = member->next) {
    if (text_is_any(member->key, keys)) continue;
    if (!json_put_at(copy, member->key, *member, error)) return NULL;
  }
  return copy;
}

Json *without_quantization(const Json *config, Error *error) {
  Json *copy = without_own_settings(config, error);
  const Json *of_text = json_get(copy, "text_config");
  if (!json_is(of_text, JSON_OBJECT)) return copy;
  of_text = without_own_settings(of_text, error);
  return of_text && json_put(copy, "text_config", *of_text, error) ? copy : NULL;
}
