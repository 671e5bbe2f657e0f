// The settings that transformers, diffusers and PEFT save beside a checkpoint's weights.
#pragma once

#include "base/json.h"
#include "model/checkpoint.h"

// An adapter's adapter_config.json, or a model's config.json; NULL if there is none. One that is
// not JSON is given as a string, its text. It is read once, and belongs to the checkpoint.
bool checkpoint_config(Checkpoint *checkpoint, const Json **config, Error *error);
// A config.json that a server refuses may have counted as none. This then fails with the refusal,
// for callers whose answer would be another if there were one.
bool checkpoint_config_is_certain(Checkpoint *checkpoint, Error *error);
// As checkpoint_config, for AutoGPTQ's quantize_config.json.
bool checkpoint_quantize_config(Checkpoint *checkpoint, const Json **config, Error *error);
