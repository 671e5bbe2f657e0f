// Moving averages of a model's weights, such as `model_ema.*`, that are saved beside the model.
#pragma once

#include "model/variable_record.h"

// Gives them the role `other`. It changes no role but `model`.
bool set_aside_averages(Checkpoint *checkpoint, Error *error);
