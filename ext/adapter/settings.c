#include "adapter/settings.h"

#include <math.h>

#include "base/regex.h"
#include "model/config.h"

bool setting_is_true(const Json *value) {
  if (!value) return false;
  switch (value->kind) {
  case JSON_BOOLEAN: return value->boolean;
  case JSON_INTEGER: return value->integer != 0;
  case JSON_REAL: return value->real != 0;
  case JSON_STRING: return value->string.size > 0;
  default: return value->count > 0;
  }
}

// PEFT gives each new variant a key use_NAME or NAME_config, so those that we don't know are
// refused.
static bool is_other_kind(Text key) {
  static const char *const merged[] = {
      "use_rslora",   "use_dora",       "eva_config", "corda_config",
      "loftq_config", "runtime_config", NULL};
  static const char *const others[] = {"layer_replication", "target_parameters",
                                       "trainable_token_indices", "alora_invocation_tokens", NULL};
  if (text_is_any(key, merged)) return false;
  return text_is_any(key, others) || text_starts(key, "use_") || text_ends(key, "_config");
}

// PiSSA, OLoRA, CorDA and LoftQ change the base as they start.
static bool check_start(const Json *config, Error *error) {
  static const char *const harmless[] = {"gaussian", "eva", "orthogonal", NULL};
  Text start = json_text(json_get(config, "init_lora_weights"));
  if (!start.data || text_is_any(start, harmless)) return true;
  return fail(error, FAULT_UNSUPPORTED,
              "its init_lora_weights is '%s', which changes the base: have PEFT convert it to a "
              "plain LoRA",
              shown(start).text);
}

static bool check_kind(const Json *config, Error *error) {
  if (!config)
    return misuse(error, "it is no adapter: that is an adapter_model file with an "
                         "adapter_config.json beside it");
  Text kind = json_text(json_get(config, "peft_type"));
  if (!kind.data) return misuse(error, "it has no adapter_config.json that gives a peft_type");
  if (!text_is(kind, "LORA"))
    return fail(error, FAULT_UNSUPPORTED, "its peft_type is %s, and only LORA can be merged",
                shown(kind).text);
  for (const Json *member = json_first(config); member; member = member->next)
    if (is_other_kind(member->key) && setting_is_true(member))
      return fail(error, FAULT_UNSUPPORTED, "an adapter with %s can't be merged",
                  shown(member->key).text);
  return check_start(config, error);
}

bool lora_settings_read(Checkpoint *adapter, LoraSettings *settings, Error *error) {
  *settings = (LoraSettings){.steps_left = MAX_REGEX_STEPS};
  return checkpoint_config(adapter, &settings->config, error) &&
         check_kind(settings->config, error);
}

// The value of the first pattern that matches, else that of the module's own name, else NULL.
static bool find_override(LoraSettings *settings, const char *key, Text module, const Json **value,
                          Error *error) {
  const Json *patterns = json_get(settings->config, key);
  if (setting_is_true(patterns) && !json_is(patterns, JSON_OBJECT))
    return malformed(error, "its %s is not an object", key);
  for (*value = json_first(patterns); *value; *value = (*value)->next) {
    bool matches;
    if (!regex_matches_tail((*value)->key, module, &settings->steps_left, &matches, error))
      return fail_within(error, "'%s' in its %s", shown((*value)->key).text, key);
    if (matches) return true;
  }
  *value = json_get_at(patterns, module);
  return true;
}

static bool number_for(LoraSettings *settings, const char *key, const char *patterns, Text module,
                       double *number, Error *error) {
  enum { PEFT_DEFAULT = 8 }; // of both the rank and alpha
  const Json *value;
  if (!find_override(settings, patterns, module, &value, error)) return false;
  if (!value) value = json_get(settings->config, key);
  *number = PEFT_DEFAULT;
  if (!value || (json_read_real(value, number) && isfinite(*number))) return true;
  return malformed(error, "its %s for '%s' is not a number", key, shown(module).text);
}

bool lora_scale(LoraSettings *settings, Text module, int64_t rank, double *scale, Error *error) {
  double declared, alpha;
  if (!number_for(settings, "r", "rank_pattern", module, &declared, error)) return false;
  if (!number_for(settings, "lora_alpha", "alpha_pattern", module, &alpha, error)) return false;
  if (declared != (double)rank || rank == 0)
    return malformed(error, "'%s' has the rank %" PRId64 ", but adapter_config.json gives it %g",
                     shown(module).text, rank, declared);
  *scale = alpha / (lora_uses(settings, "use_rslora") ? sqrt(declared) : declared);
  return true;
}

// Whether a string of the list ends the name, from a dot if `is_whole_part`.
static bool lists_ending(const Json *list, Text name, bool is_whole_part) {
  for (const Json *item = json_first(list); item; item = item->next) {
    Text rest = name;
    if (!json_is(item, JSON_STRING) || !text_drop(&rest, item->string.data)) continue;
    if (!is_whole_part || rest.size == 0 || text_ends(rest, ".")) return true;
  }
  return false;
}

bool lora_saves_module(const LoraSettings *settings, Text module) {
  return lists_ending(json_get(settings->config, "modules_to_save"), module, false);
}

bool lora_may_predict_tokens(const LoraSettings *settings) {
  static const char *const others[] = {"SEQ_CLS", "TOKEN_CLS", "QUESTION_ANS", "FEATURE_EXTRACTION",
                                       NULL};
  Text task = json_text(json_get(settings->config, "task_type"));
  return !task.data || !text_is_any(task, others);
}

bool lora_targets_in_every_layer(const LoraSettings *settings, Text module) {
  const Json *layers = json_get(settings->config, "layers_to_transform");
  if (json_is(layers, JSON_INTEGER) || setting_is_true(layers)) return false;
  if (lora_uses(settings, "exclude_modules")) return false;
  return lists_ending(json_get(settings->config, "target_modules"), module, true);
}
