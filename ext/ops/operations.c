#include "ops/operations.h"

#define LIST_OPERATION(name) &name##_operation,
const Operation *const operations[] = {EACH_OPERATION(LIST_OPERATION) NULL};

const Operation *operation_named(Text name) {
  for (size_t i = 0; operations[i]; i++)
    if (text_is(name, operations[i]->name)) return operations[i];
  return NULL;
}
