#include "sqlite/one_tensor.h"

#include "kernel/decode.h"

static Tensor *choose(Checkpoint *checkpoint, Text name, Error *error) {
  if (!name.data && checkpoint->tensors.count == 1) return checkpoint->tensors.items[0];
  if (!name.data)
    return misuse(error, "it holds %zu tensors, and one is needed: give its `ref`",
                  checkpoint->tensors.count),
           NULL;
  if (!checkpoint_index(checkpoint, error)) return NULL;
  if (checkpoint_find_occurrence(checkpoint, name, 1))
    return misuse(error, "several tensors are named '%s': give the `ref` of one", shown(name).text),
           NULL;
  Tensor *tensor = checkpoint_find(checkpoint, name);
  if (!tensor) misuse(error, "it has no tensor '%s'", shown(name).text);
  return tensor;
}

Tensor *scan_open_tensor(Scan *scan, Text name, Error *error) {
  scan->checkpoint = source_open_one(&scan->statement->catalog, scan->arguments->text,
                                     scan->arguments->is_blob, error);
  if (!scan->checkpoint) return NULL;
  Tensor *tensor = choose(scan->checkpoint, name, error);
  if (!tensor) return error_blame(error, scan->checkpoint->name, (Text){0}), NULL;
  if (tensor_has_elements(tensor)) return tensor;
  error_set(error, FAULT_UNSUPPORTED, "its %s values can't be decoded", tensor->dtype->name);
  return blame_tensor(tensor, error), NULL;
}
