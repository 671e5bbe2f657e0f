// What tensor_check finds, in its users' words.
#pragma once

#include "base/arena.h"

typedef struct {
  Text tensor; // `data` is NULL for the whole file
  Fault fault;
  const char *message; // what, where, and what to do
} Problem;
typedef LIST(Problem) Problems;

// Adds the failure in `error`. It fails if that was fatal, and so no finding about the file.
bool problems_add(Problems *problems, Arena *arena, Text tensor, Error *error);
const char *fault_code(Fault fault);
