// The `metadata` column of a TFLite model.
#pragma once

#include "base/json.h"
#include "io/extent.h"

bool tflite_put_metadata(Extent *range, Json *object, Error *error);
