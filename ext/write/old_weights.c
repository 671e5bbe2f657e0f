#include "write/old_weights.h"

#include "format/foreign.h"
#include "format/huggingface/names.h"
#include "format/open.h"
#include "format/registry.h"
#include "format/shard_name.h"
#include "model/variable.h"
#include "source/search.h"

bool old_weights_init(OldWeights *weights, const PatchJob *patch, Error *error) {
  *weights = (OldWeights){.patch = patch};
  for (size_t i = 0; i < patch->base->tensors.count; i++) {
    const Tensor *tensor = patch->base->tensors.items[i];
    bool is_weight = !tensor->variable || tensor->variable->role == ROLE_MODEL;
    if (is_weight) weights->elements = add_capped(weights->elements, tensor->elements);
    if (patch->replacements[i] &&
        !name_index_add(&weights->replaced, &patch->holder->arena, tensor->name, i, error))
      return false;
  }
  return true;
}

// Files of these kinds may hold a further part of the model, such as a head, or no weights at all.
static bool may_hold_anything(Text name) {
  static const char *const endings[] = {".safetensors", ".bin",  ".pt", ".pth",  ".npy",
                                        ".npz",         ".pkl",  ".h5", ".ckpt", ".pb",
                                        ".pbtxt",       ".meta", NULL};
  return text_ends_any_folded(name, endings);
}

static bool is_index_of_weights(Text name) {
  bool is_variant = text_contains(name, ".safetensors.") || text_contains(name, ".bin.");
  return format_of_index(name) && (is_variant || format_suggested_by(name));
}

static bool is_named_as_whole_model(Text name, bool is_on_top) {
  // The values that lie beside an ONNX, OpenVINO or Core ML graph.
  static const char *const endings[] = {".onnx_data", ".onnx.data", "openvino_model.bin",
                                        "weight.bin", NULL};
  if (is_index_of_weights(name) || format_of_pointer(name)) return true;
  if (is_foreign_name(name) || text_ends_any_folded(name, endings)) return true;
  if (!may_hold_anything(name)) return format_suggested_by(name);
  ShardName shard;
  if (shard_name_parse(name, &shard)) return true;
  return is_on_top && pretrained_rank(name) != NOT_PRETRAINED && !text_starts(name, "adapter_");
}

// A wrapper may have put its own names in front.
static bool is_replaced(const OldWeights *weights, Text name) {
  while (!name_index_find(&weights->replaced, name)) {
    const char *dot = memchr(name.data, '.', name.size);
    if (!dot) return false;
    name = text_from(name, (size_t)(dot - name.data) + 1);
  }
  return true;
}

// Other frameworks have other names for the weights, but as many elements.
static bool is_same_model(const OldWeights *weights, const Checkpoint *other) {
  uint64_t elements = 0;
  for (size_t i = 0; i < other->tensors.count; i++) {
    if (is_replaced(weights, other->tensors.items[i]->name)) return true;
    elements = add_capped(elements, other->tensors.items[i]->elements);
  }
  return elements > weights->elements - weights->elements / 4;
}

bool holds_old_weights(const OldWeights *weights, const char *path, bool is_on_top, bool *holds,
                       Error *error) {
  Text name = path_base(text_of(path));
  Checkpoint *holder = weights->patch->holder;
  Location whole;
  if (!format_claim(&(Finder){holder->snapshot, &holder->arena}, text_of(path), &whole, error))
    return false;
  if (whole.name) {
    *holds = strcmp(whole.name, weights->patch->base->name) != 0;
    return true;
  }
  *holds = is_named_as_whole_model(name, is_on_top);
  if (*holds || !may_hold_anything(name)) return true;
  Location location = lone_path(path);
  Checkpoint *other = checkpoint_open(holder->snapshot, &location, error);
  if (!other) {
    // Such as a download that was never made.
    *holds = format_suggested_by(name) && !is_auxiliary(&location);
    return !error_is_fatal(error) && error->fault != FAULT_UNREADABLE;
  }
  *holds = is_same_model(weights, other);
  checkpoint_release(other);
  return true;
}
