#include "analysis/problems.h"

#define FETCH_AGAIN "Copy or download the file again"

static const struct {
  const char *code, *advice;
} faults[] = {
    [FAULT_MALFORMED] = {"malformed", FETCH_AGAIN ", or save the checkpoint again"},
    [FAULT_TRUNCATED] = {"truncated", FETCH_AGAIN ", or wait until it has been written"},
    [FAULT_CHECKSUM] = {"checksum", FETCH_AGAIN ", or use an earlier checkpoint"},
    [FAULT_COVERAGE] = {"coverage", "Save the checkpoint again, with every partition once"},
    [FAULT_MISSING_SHARD] = {"missing_shard", "Copy or download it beside the others"},
    [FAULT_LFS_POINTER] = {"lfs_pointer", "Until then it holds no data"},
    [FAULT_ZERO_FILLED] = {"zero_filled",
                           "A copy or a save was cut off after space was reserved. " FETCH_AGAIN},
    [FAULT_MIXED_SAVES] = {"mixed_saves", "Copy all of its files again, from one save"},
    [FAULT_INDEX_MISMATCH] = {"index_mismatch", "Fetch the index and its shards from one revision"},
    [FAULT_SHADOWED] = {"shadowed", "Delete whichever of the two is out of date"},
    [FAULT_TRAILING_BYTES] =
        {"trailing_bytes",
         "The tensors can be read, but other readers may refuse the file. " FETCH_AGAIN},
    [FAULT_GRAPH_MISMATCH] = {"graph_mismatch",
                              "Copy the graph and its variables again, from one save"},
    [FAULT_NOT_CHECKPOINT] = {"not_checkpoint", "Check the path, and where the file came from"},
    [FAULT_UNSUPPORTED] = {"unsupported", "Check it with the library that wrote it"},
    [FAULT_UNEXAMINED] = {"unexamined", "Check its values with the library that wrote it"},
    [FAULT_NOT_FINITE] = {"not_finite", NULL},
    [FAULT_EMPTY] = {"empty", "Save it again, with the weights gathered in the process that saves"},
    [FAULT_LIMIT] = {"limit", "Check it with the library that wrote it, if you trust it"},
    [FAULT_UNREADABLE] = {"unreadable", "Check its permissions, and the disk"},
    [FAULT_CHANGED] = {"changed", "Check it again once it has been written"},
    [FAULT_USAGE] = {"usage", "Correct the source or the ref"},
};

const char *fault_code(Fault fault) { return faults[fault].code; }

bool problems_add(Problems *problems, Arena *arena, Text tensor, Error *error) {
  if (error_is_fatal(error)) return false;
  char escaped[sizeof error->message];
  text_escape(text_of(error->message), escaped, sizeof escaped);
  Problem problem = {.fault = error->fault};
  const char *advice = faults[problem.fault].advice;
  problem.message = advice ? arena_printf(arena, error, "%s. %s.", escaped, advice)
                           : arena_printf(arena, error, "%s", escaped);
  if (!problem.message) return false;
  if (tensor.data && !arena_text(arena, tensor, &problem.tensor, error)) return false;
  return APPEND(arena, *problems, problem, error);
}
