// The operations on refs.
#pragma once

#include "model/operation.h"

// A line for each: NAME stands for NAME_operation, in NAME.c.
// clang-format off
#define EACH_OPERATION(LINE) \
  LINE(cast) \
  LINE(concat) \
  LINE(mean) \
  LINE(reshape) \
  LINE(slice) \
  LINE(transpose)
// clang-format on

#define DECLARE_OPERATION(name) extern const Operation name##_operation;
EACH_OPERATION(DECLARE_OPERATION)

// NULL ends the list.
extern const Operation *const operations[];
// NULL if there is none.
const Operation *operation_named(Text name);
