// What a LoRA's adapter_config.json says, as PEFT reads it.
#pragma once

#include "base/json.h"
#include "model/checkpoint.h"

typedef struct {
  const Json *config; // the checkpoint's
  uint64_t steps_left;
} LoraSettings;

// Fails, naming the kind, for an adapter that is not a sum with the weights that it was given.
bool lora_settings_read(Checkpoint *adapter, LoraSettings *settings, Error *error);

// As Python takes it in a condition. Takes NULL.
bool setting_is_true(const Json *value);
static inline bool lora_uses(const LoraSettings *settings, const char *key) {
  return setting_is_true(json_get(settings->config, key));
}

// The factor of B A. Fails if the module should have another rank.
bool lora_scale(LoraSettings *settings, Text module, int64_t rank, double *scale, Error *error);
// Whether the adapter trained a copy of the module, in its place.
bool lora_saves_module(const LoraSettings *settings, Text module);
// False where its task_type has no output layer over the vocabulary.
bool lora_may_predict_tokens(const LoraSettings *settings);
// Whether a module that is adapted in one layer must be in all, and this one is so named.
bool lora_targets_in_every_layer(const LoraSettings *settings, Text module);
