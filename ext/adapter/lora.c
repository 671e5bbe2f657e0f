// An adapter's tensors are named base_model.model.MODULE.PART. A part is one of the LoRA's own, or
// else a parameter that was saved whole, which the LoRA is then added to.
#include "adapter/lora.h"

#include "adapter/base_model.h"
#include "adapter/classifier.h"
#include "adapter/settings.h"
#include "adapter/update.h"
#include "io/path.h"
#include "model/variable.h"
#include "read/hash.h"

#define PREFIX "base_model.model."

typedef struct {
  Arena *arena;
  BaseModel base;
  LoraSettings settings;
  LIST(LoraModule) modules;
  NameIndex module_names; // of those, and of the modules that were saved whole
  LoraChanges changes;
  NameIndex change_names;
  bool adds_classifier;
  int64_t n_labels; // of that; 0 until its last layer is found
  Error *error;
} Plan;

#define NOT_A_MODULE SIZE_MAX

static bool refuse_absent(const Plan *plan, Text module, const char *ending) {
  bool is_quantized = json_get(plan->base.config, "quantization_config");
  return misuse(plan->error, "the base, %s, has no '%s%s': %s", plan->base.checkpoint->name,
                shown(module).text, ending,
                is_quantized ? "dequantize it first" : "the adapter is for another model");
}

static bool find_base(Plan *plan, Text module, const char *ending, Tensor **tensor) {
  if (!base_model_find(&plan->base, module, ending, tensor, plan->error)) return false;
  return *tensor || refuse_absent(plan, module, ending);
}

// It starts as `values`, in the dtype of `like`. The result moves when another is added.
static LoraChange *change_named(Plan *plan, Text name, const Tensor *values, const Tensor *like) {
  const NameEntry *entry = name_index_find(&plan->change_names, name);
  if (entry) return &plan->changes.tensors.items[entry->value];
  size_t index = plan->changes.tensors.count;
  LoraChange change = {.name = name};
  if (!update_whole(values, like, plan->arena, &change.ref, plan->error)) return NULL;
  if (!name_index_add(&plan->change_names, plan->arena, name, index, plan->error)) return NULL;
  if (!APPEND(plan->arena, plan->changes.tensors, change, plan->error)) return NULL;
  return &plan->changes.tensors.items[index];
}

static LoraChange *change_of(Plan *plan, const Tensor *base) {
  const Tensor *values = base == plan->base.own_head ? plan->base.old_table : base;
  return change_named(plan, base->name, values, base);
}

static bool refuse_untying(const Plan *plan, const Tensor *table) {
  return misuse(plan->error,
                "the base ties its output layer to '%s', but the adapter has trained them apart: "
                "merge it into a copy of the base that has both, and tie_word_embeddings false",
                shown(table->name).text);
}

static bool check_agree(Plan *plan, const LoraChange *change, Tensor *other) {
  bool are_equal;
  if (!compare_hashes(change->saved, other, &are_equal, plan->error)) return false;
  if (are_equal) return true;
  const Tensor *table = plan->base.tied_table;
  if (table && text_equal(change->name, table->name)) return refuse_untying(plan, table);
  return malformed(plan->error, "'%s' and '%s' differ, and are for the same weight",
                   shown(change->saved->name).text, shown(other->name).text);
}

static Text without_last_part(Text name) {
  const char *dot = memrchr(name.data, '.', name.size);
  return text_head(name, dot ? (size_t)(dot - name.data) : 0);
}

static bool add_to_classifier(Plan *plan, Text name, const Tensor *tensor) {
  plan->adds_classifier = true;
  if (has_row_for_each_label(name, tensor)) plan->n_labels = tensor->shape.dims[0];
  return change_named(plan, name, tensor, tensor);
}

static bool add_saved(Plan *plan, Text name, Tensor *tensor) {
  Text module = without_last_part(name);
  const char *ending = arena_printf(plan->arena, plan->error, "%.*s",
                                    (int)(name.size - module.size), name.data + module.size);
  if (!ending) return false;
  text_drop(&module, ".base_layer");
  Tensor *base;
  if (!base_model_find(&plan->base, module, ending, &base, plan->error)) return false;
  if (!base && is_of_classifier(&plan->settings, name))
    return add_to_classifier(plan, name, tensor);
  if (!base) return refuse_absent(plan, module, ending);
  if (!shape_equal(tensor->shape, base->shape))
    return misuse(plan->error,
                  "'%s' is %s, but the base's is %s: the adapter is for another model, or for one "
                  "whose vocabulary was grown",
                  shown(name).text, shape_shown(tensor->shape).text, shape_shown(base->shape).text);
  if (!name_index_add(&plan->module_names, plan->arena, module, NOT_A_MODULE, plan->error))
    return false;
  LoraChange *change = change_of(plan, base);
  if (!change) return false;
  if (change->saved) return check_agree(plan, change, tensor);
  change->saved = tensor;
  return update_whole(tensor, base, plan->arena, &change->ref, plan->error);
}

// The result moves when another is added.
static LoraModule *module_named(Plan *plan, Text name) {
  const NameEntry *entry = name_index_find(&plan->module_names, name);
  while (entry && entry->value == NOT_A_MODULE) entry = name_index_next(&plan->module_names, entry);
  if (entry) return &plan->modules.items[entry->value];
  size_t index = plan->modules.count;
  if (!name_index_add(&plan->module_names, plan->arena, name, index, plan->error)) return NULL;
  if (!APPEND(plan->arena, plan->modules, (LoraModule){.name = name}, plan->error)) return NULL;
  return &plan->modules.items[index];
}

static const struct {
  const char *ending;
  size_t member;
  bool is_embedding;
} parts[] = {
    {".lora_A.weight", offsetof(LoraModule, a), false},
    {".lora_B.weight", offsetof(LoraModule, b), false},
    {".lora_B.bias", offsetof(LoraModule, bias), false},
    {".lora_embedding_A", offsetof(LoraModule, a), true},
    {".lora_embedding_B", offsetof(LoraModule, b), true},
    {".lora_magnitude_vector", offsetof(LoraModule, magnitude), false},
    {".lora_magnitude_vector.weight", offsetof(LoraModule, magnitude), false},
};

static bool refuse_tensor(const Plan *plan, const Tensor *tensor) {
  return misuse(plan->error, "'%s' has no place in a LoRA as PEFT saves it",
                shown(tensor->name).text);
}

// A trainer's folder holds the optimizer's state as well.
static bool check_is_no_weight(const Plan *plan, Tensor *tensor) {
  Variable *variable;
  if (!tensor_variable(tensor, &variable, plan->error)) return false;
  bool is_weight =
      text_contains(tensor->name, "lora_") || (variable && variable->role == ROLE_MODEL);
  return !is_weight || refuse_tensor(plan, tensor);
}

static bool add_tensor(Plan *plan, Tensor *tensor) {
  Text name = tensor->name;
  if (!text_take(&name, PREFIX)) return check_is_no_weight(plan, tensor);
  for (size_t i = 0; i < COUNT(parts); i++) {
    if (!text_drop(&name, parts[i].ending)) continue;
    LoraModule *module = module_named(plan, name);
    if (!module) return false;
    Tensor **member = (Tensor **)((char *)module + parts[i].member);
    if (*member || tensor->dtype->kind != KIND_FLOAT) return refuse_tensor(plan, tensor);
    *member = tensor;
    module->is_embedding |= parts[i].is_embedding;
    return true;
  }
  if (text_contains(name, ".lora_")) return refuse_tensor(plan, tensor);
  return add_saved(plan, name, tensor);
}

static bool check_has(const Plan *plan, const LoraModule *module, const Tensor *part,
                      bool is_needed, const char *what) {
  if (!part == !is_needed) return true;
  return malformed(plan->error, "'%s' %s its %s, against adapter_config.json",
                   shown(module->name).text, part ? "has" : "lacks", what);
}

static bool check_parts(const Plan *plan, const LoraModule *module) {
  bool is_dora = lora_uses(&plan->settings, "use_dora");
  bool has_bias = lora_uses(&plan->settings, "lora_bias");
  if (!check_has(plan, module, module->a, true, "lora_A")) return false;
  if (!check_has(plan, module, module->b, true, "lora_B")) return false;
  if (!check_has(plan, module, module->magnitude, is_dora, "DoRA magnitudes")) return false;
  if (!check_has(plan, module, module->bias, has_bias, "lora_bias")) return false;
  Shape a = module->a->shape, b = module->b->shape;
  bool is_product = a.rank >= 2 && a.rank == b.rank && a.dims[0] == b.dims[1] &&
                    shape_elements((Shape){b.rank - 2, b.dims + 2}) == 1;
  if (!is_product)
    return malformed(plan->error, "'%s' has a lora_A of %s and a lora_B of %s, which don't fit",
                     shown(module->name).text, shape_shown(a).text, shape_shown(b).text);
  if (module->magnitude && module->magnitude->elements != (uint64_t)b.dims[0])
    return refuse_tensor(plan, module->magnitude);
  if (module->bias && !shape_equal(module->bias->shape, (Shape){1, b.dims}))
    return refuse_tensor(plan, module->bias);
  return true;
}

// PEFT goes by the class of the module, which no file records, and leaves in fan_in_fan_out what it
// found for the last one.
static bool find_orientation(const Plan *plan, LoraModule *module, const Tensor *weight) {
  static const char *const conv1d_names[] = {".c_attn", ".q_attn", ".c_proj", ".c_fc", NULL};
  module->is_transposed = module->is_embedding;
  if (module->is_embedding || weight->shape.rank != 2) return true;
  Text last_part = text_from(module->name, without_last_part(module->name).size);
  bool is_named_so = text_is_any(last_part, conv1d_names);
  if (base_model_has_conv1d(&plan->base)) {
    module->is_transposed = is_named_so;
    return true;
  }
  if (!lora_uses(&plan->settings, "fan_in_fan_out")) return true;
  const int64_t *dims = weight->shape.dims;
  module->is_transposed = dims[1] == module->b->shape.dims[0];
  if (dims[0] != dims[1] || is_named_so || !plan->base.type.data) return true;
  return misuse(plan->error,
                "fan_in_fan_out is set, but nothing else shows that the square '%s' is stored "
                "transposed: clear it if that is a Linear",
                shown(module->name).text);
}

static bool check_fits(const Plan *plan, const LoraModule *module, const Tensor *weight) {
  if (weight->dtype->kind != KIND_FLOAT || weight->dtype->bits < 16)
    return misuse(plan->error, "the base's '%s' is %s: dequantize it first",
                  shown(weight->name).text, weight->dtype->name);
  Shape a = module->a->shape;
  int64_t dims[MAX_RANK];
  memcpy(dims, a.dims, (size_t)a.rank * sizeof *dims);
  dims[module->is_transposed ? 0 : 1] = a.dims[1];
  dims[module->is_transposed ? 1 : 0] = module->b->shape.dims[0];
  Shape made = {a.rank, dims};
  if (shape_equal(made, weight->shape) && (a.rank == 2 || !module->is_transposed)) return true;
  return misuse(plan->error,
                "it changes '%s' by %s, but the base's is %s: the adapter is for another model",
                shown(weight->name).text, shape_shown(made).text, shape_shown(weight->shape).text);
}

// An adapter for a shallower model of the same width fits in every other way.
static bool check_next_layer(Plan *plan, Text name) {
  size_t at = 0;
  while (at + 1 < name.size && !(name.data[at] == '.' && is_digit(name.data[at + 1]))) at++;
  Text rest = text_from(name, min_u64(at + 1, name.size));
  uint64_t layer;
  if (!text_take_number(&rest, &layer) || (int64_t)layer >= base_model_layers(&plan->base) - 1)
    return true;
  Text next = text_of(arena_printf(plan->arena, plan->error, "%.*s.%" PRIu64 "%.*s", (int)at,
                                   name.data, layer + 1, (int)rest.size, rest.data));
  if (!next.data) return false;
  if (name_index_find(&plan->module_names, next)) return true;
  Tensor *weight;
  if (!base_model_find(&plan->base, next, ".weight", &weight, plan->error)) return false;
  if (!weight || !lora_targets_in_every_layer(&plan->settings, next)) return true;
  return misuse(plan->error,
                "its target_modules include the base's '%s', but it has nothing for that: the "
                "adapter is for another model",
                shown(next).text);
}

static LoraChange *change_by(Plan *plan, const LoraModule *module, const Tensor *base) {
  LoraChange *change = change_of(plan, base);
  if (!change) return NULL;
  change->rank = module->a->shape.dims[0];
  change->scale = module->scale;
  return change;
}

static bool merge_bias(Plan *plan, const LoraModule *module) {
  Tensor *bias;
  if (!find_base(plan, module->name, ".bias", &bias)) return false;
  if (!shape_equal(bias->shape, module->bias->shape)) return refuse_tensor(plan, module->bias);
  LoraChange *change = change_by(plan, module, bias);
  return change && update_bias(module, bias, plan->arena, &change->ref, plan->error);
}

static bool merge_module(Plan *plan, LoraModule *module) {
  Tensor *weight;
  if (!workers_proceed(plan->base.checkpoint->workers, plan->error)) return false;
  if (!check_parts(plan, module) || !find_base(plan, module->name, ".weight", &weight))
    return false;
  if (!find_orientation(plan, module, weight) || !check_fits(plan, module, weight)) return false;
  if (!check_next_layer(plan, module->name)) return false;
  int64_t rank = module->a->shape.dims[0];
  if (!lora_scale(&plan->settings, module->name, rank, &module->scale, plan->error)) return false;
  LoraChange *change = change_by(plan, module, weight);
  if (!change || !update_weight(module, weight, plan->arena, &change->ref, plan->error))
    return false;
  return !module->bias || merge_bias(plan, module);
}

static bool merge_modules(Plan *plan, bool embeddings) {
  for (size_t i = 0; i < plan->modules.count; i++) {
    LoraModule *module = &plan->modules.items[i];
    if (module->is_embedding == embeddings && !merge_module(plan, module)) return false;
  }
  return true;
}

// PEFT trains a copy of each module in modules_to_save, which is then tied to nothing, unless
// ensure_weight_tying makes the output layer follow the table's copy.
static bool untie_if_trained_apart(Plan *plan, const Checkpoint *adapter) {
  BaseModel *base = &plan->base;
  if (!base->is_tied || !lora_may_predict_tokens(&plan->settings)) return true;
  const Tensor *copied = NULL;
  bool copies_table = false, copies_head = false, names_head = false;
  for (size_t i = 0; i < adapter->tensors.count; i++) {
    Text module = adapter->tensors.items[i]->name;
    if (!text_take(&module, PREFIX) || !text_drop(&module, ".weight")) continue;
    bool is_head = text_is(module, HEAD_MODULE);
    names_head |= is_head || text_is(module, HEAD_MODULE ".lora_A");
    if (!lora_saves_module(&plan->settings, module)) continue;
    Tensor *weight;
    if (!base_model_find(base, module, ".weight", &weight, plan->error)) return false;
    if (!base_model_may_tie(base, weight)) continue;
    copied = weight;
    copies_head |= is_head;
    copies_table |= !is_head;
  }
  if (!copied) return true;
  if (!copies_head && lora_uses(&plan->settings, "ensure_weight_tying")) return true;
  if (!base_model_can_untie(base, names_head)) {
    // Two copies can stay one weight if they are found to agree.
    bool may_agree = copies_table && copies_head && base->tied_table;
    return may_agree || refuse_untying(plan, copied);
  }
  // Both are given, so that a file in which they share their bytes is refused.
  return base_model_untie(base, plan->arena, plan->error) && change_of(plan, base->old_table) &&
         change_of(plan, base->own_head);
}

static bool keep_tied(Plan *plan) {
  const BaseModel *base = &plan->base;
  if (!base->tied_head) return true;
  const NameEntry *entry = name_index_find(&plan->change_names, base->tied_table->name);
  if (!entry) return true;
  LoraChange copy = plan->changes.tensors.items[entry->value];
  copy.name = base->tied_head->name;
  return APPEND(plan->arena, plan->changes.tensors, copy, plan->error);
}

static bool add_new_heads(const Plan *plan, Json *options, Error *error) {
  const BaseModel *base = &plan->base;
  if (!base->own_head && !plan->adds_classifier) return true;
  if (base->lacks_prefix && base->own_head)
    return misuse(error,
                  "it has trained the output layer apart from '%s', and the base was saved without "
                  "one. Save it from the task's class first",
                  shown(base->old_table->name).text);
  if (!json_put(options, "add", json_boolean(true), error)) return false;
  Json *config = json_put(options, "config", json_object(), error);
  if (!config) return false;
  if (base->own_head) return json_put(config, "tie_word_embeddings", json_boolean(false), error);
  return describe_classifier(base, &plan->settings, plan->n_labels, config, error);
}

static bool write_options(Plan *plan) {
  Json *options = json_new(plan->arena, json_object(), plan->error);
  return options && add_new_heads(plan, options, plan->error) &&
         json_to_text(options, plan->arena, &plan->changes.options, plan->error);
}

// It would go along, and transformers would apply it on top of the merged weights.
static bool check_base_holds_no_adapter(const Plan *plan) {
  const Checkpoint *base = plan->base.checkpoint;
  if (!plan->base.config) return true;
  Text folder = path_folder(text_of(base->files.items[0]->path));
  if (snapshot_kind(base->snapshot, folder, "/adapter_config.json") != PATH_FILE) return true;
  return misuse(plan->error,
                "the folder of %s holds an adapter too, which would be applied again to the merged "
                "copy: move that to a folder of its own",
                base->name);
}

static bool make_plan(Plan *plan, Checkpoint *adapter) {
  if (!lora_settings_read(adapter, &plan->settings, plan->error)) return false;
  if (!check_base_holds_no_adapter(plan) || !untie_if_trained_apart(plan, adapter)) return false;
  for (size_t i = 0; i < adapter->tensors.count; i++)
    if (!add_tensor(plan, adapter->tensors.items[i])) return false;
  if (plan->modules.count == 0) return misuse(plan->error, "it has no lora_A or lora_B to merge");
  // A tied table takes its own update before the output layer's.
  if (!merge_modules(plan, true) || !merge_modules(plan, false)) return false;
  return keep_tied(plan) && write_options(plan);
}

bool lora_plan(Checkpoint *base, Checkpoint *adapter, Arena *arena, LoraChanges *changes,
               Error *error) {
  Plan plan = {arena, .error = error};
  bool ok = base_model_init(&plan.base, base, error);
  if (ok && !make_plan(&plan, adapter)) {
    error_blame(error, adapter->name, (Text){0});
    ok = false;
  }
  base_model_free(&plan.base);
  *changes = plan.changes;
  return ok;
}
