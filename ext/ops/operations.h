// The operations on refs.
#pragma once

#include "model/operation.h"

// A line for each: NAME stands for NAME_operation, in NAME.c or arithmetic.c.
// clang-format off
#define EACH_OPERATION(LINE) \
  LINE(add) \
  LINE(cast) \
  LINE(concat) \
  LINE(div) \
  LINE(literal) \
  LINE(matmul) \
  LINE(mean) \
  LINE(mul) \
  LINE(nan_to_num) \
  LINE(norm) \
  LINE(reshape) \
  LINE(set) \
  LINE(slice) \
  LINE(sub) \
  LINE(take) \
  LINE(transpose)
// clang-format on

#define DECLARE_OPERATION(name) extern const Operation name##_operation;
EACH_OPERATION(DECLARE_OPERATION)

// NULL ends the list.
extern const Operation *const operations[];
// NULL if there is none.
const Operation *operation_named(Text name);
