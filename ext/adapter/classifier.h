// A classifier that an adapter has trained on a base that has none, and what config.json must then
// say for transformers to load it.
#pragma once

#include "adapter/base_model.h"
#include "adapter/settings.h"

// Whether the parameter is of a module that PEFT trains whole for the adapter's task.
bool is_of_classifier(const LoraSettings *settings, Text name);
// Whether it is the last layer's weight, which has a row for each label.
bool has_row_for_each_label(Text name, const Tensor *tensor);
// Adds to `changes` the class of the model, and its labels.
bool describe_classifier(const BaseModel *base, const LoraSettings *settings, int64_t n_labels,
                         Json *changes, Error *error);
