#include "sqlite/one_tensor.h"

#include "kernel/decode.h"

static bool choose(const Contents *contents, Text name, Tensor **tensor, Error *error) {
  if (!name.data) {
    if (contents->tensors.count != 1)
      return misuse(error, "it holds %zu tensors, and one is needed: give its `ref`",
                    contents->tensors.count);
    *tensor = contents->tensors.items[0];
    return true;
  }
  Tensor *repeat;
  if (!contents_find(contents, name, 1, &repeat, error)) return false;
  if (repeat)
    return misuse(error, "several tensors are named '%s': give the `ref` of one", shown(name).text);
  if (!contents_find(contents, name, 0, tensor, error)) return false;
  if (!*tensor) return misuse(error, "it has no tensor '%s'", shown(name).text);
  return true;
}

Tensor *scan_open_tensor(Scan *scan, Text name, Error *error) {
  const Argument *source = &scan->arguments[0];
  if (!source_open_one(&scan->statement->catalog, source->text, source->is_blob, &scan->contents,
                       error))
    return NULL;
  Tensor *tensor;
  if (!choose(&scan->contents, name, &tensor, error)) {
    error_blame(error, scan->contents.file, (Text){0});
    return NULL;
  }
  if (tensor_has_elements(tensor)) return tensor_real(tensor);
  error_set(error, FAULT_UNSUPPORTED, "its %s values can't be decoded", tensor->dtype->name);
  blame_tensor(tensor, error);
  return NULL;
}

Tensor *scan_open_numbers(Scan *scan, Error *error) {
  Tensor *tensor = scan_open_tensor(scan, (Text){0}, error);
  if (!tensor || tensor_is_decoded(tensor)) return tensor;
  misuse(error, "it holds strings, not numbers");
  blame_tensor(tensor, error);
  return NULL;
}
