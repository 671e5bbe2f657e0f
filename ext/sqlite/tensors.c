// tensors(source): a row for each tensor.
#include "read/content.h"
#include "read/hash.h"
#include "source/ref.h"
#include "sqlite/columns.h"

static bool key_name(Scan *scan, Text *name, Error *error) {
  (void)error;
  *name = row_tensor(scan)->name;
  return true;
}

static bool read_dtype(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_string(out, row_tensor(scan)->dtype->name);
}

static bool read_shape(Scan *scan, sqlite3_context *out, Error *error) {
  return result_shape(out, row_tensor(scan)->shape, error);
}

static bool read_rank(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_count(out, (uint64_t)row_tensor(scan)->shape.rank);
}

bool read_elements(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_count(out, row_tensor(scan)->elements);
}

static bool read_bytes(Scan *scan, sqlite3_context *out, Error *error) {
  uint64_t size;
  if (!tensor_size(row_tensor(scan), &size, error)) return false;
  return result_count(out, size);
}

static bool read_data(Scan *scan, sqlite3_context *out, Error *error) {
  return scan_result_blob(scan, encode_data, row_tensor(scan), out, error);
}

static bool read_npy(Scan *scan, sqlite3_context *out, Error *error) {
  return scan_result_blob(scan, encode_npy, tensor_real(row_tensor(scan)), out, error);
}

static bool read_proto(Scan *scan, sqlite3_context *out, Error *error) {
  return scan_result_blob(scan, encode_proto, tensor_real(row_tensor(scan)), out, error);
}

static bool read_value(Scan *scan, sqlite3_context *out, Error *error) {
  Tensor *tensor = tensor_real(row_tensor(scan));
  StringRef element; // the largest kind
  if (tensor->elements != 1 || !tensor_has_elements(tensor)) return true;
  if (!tensor_prepare(tensor, error)) return false;
  if (!tensor_read(tensor, 0, 1, &element, error)) return false;
  if (!tensor_verify(tensor, VERIFY_READ, error)) return false;
  return result_element(out, tensor, &element, 0, error);
}

static bool key_variable(Scan *scan, Text *name, Error *error) {
  return tensor_variable_label(row_tensor(scan), name, error);
}

static bool read_role(Scan *scan, sqlite3_context *out, Error *error) {
  return result_role(out, row_tensor(scan), error);
}

static bool is_hashed_in_batch(const Tensor *tensor) {
  return !tensor->hash && hash_reducer_takes(tensor);
}

static void plan_hash(void *tensors, size_t row, Job *job) {
  Tensor *tensor = ((const TensorList *)tensors)->items[row];
  if (is_hashed_in_batch(tensor)) job->tensors[0] = tensor;
}

// The tensor remembers it, for the next time that a join comes by.
static bool hash_in_batch(Scan *scan, Error *error) {
  TensorRows *rows = scan->state;
  const void *result = read_ahead(&rows->hashes, &hash_reducer, scan->row, scan_horizon(scan),
                                  plan_hash, &scan->contents.tensors, error);
  if (!result) return false;
  Tensor *tensor = row_tensor(scan);
  const char *hex = hash_result_hex(result);
  tensor->hash = arena_copy(&tensor->owner->arena, hex, strlen(hex) + 1, error);
  return tensor->hash;
}

static bool read_hash(Scan *scan, sqlite3_context *out, Error *error) {
  Tensor *tensor = row_tensor(scan);
  if (!tensor_has_values(tensor)) return true;
  if (is_hashed_in_batch(tensor) && !hash_in_batch(scan, error)) return false;
  const char *hash;
  if (!tensor_hash(tensor, &hash, error)) return false;
  return result_string(out, hash);
}

static bool read_ref(Scan *scan, sqlite3_context *out, Error *error) {
  const Contents *contents = &scan->contents;
  if (contents->ref) return result_text(out, contents->ref->text);
  if (!contents->file) return true;
  // The index tells the repeats of a name apart.
  if (!checkpoint_index(contents->checkpoint, error)) return false;
  Buffer ref = {0};
  if (ref_write(&ref, row_tensor(scan), error)) return result_buffer(out, &ref, error);
  buffer_free(&ref);
  return false;
}

static bool read_quantization(Scan *scan, sqlite3_context *out, Error *error) {
  return result_quantization(out, row_tensor(scan), error);
}

const Column tensor_leading_columns[] = {
    FILE_COLUMN,
    {"name", "TEXT", .key = key_name},
    {"dtype", "TEXT", read_dtype, .check = check_dtype_literal},
    {"shape", "TEXT", read_shape, .check = check_shape_literal},
    {0},
};

static const Column size_columns[] = {
    {"rank", "INTEGER", .read = read_rank},
    {"elements", "INTEGER", .read = read_elements},
    {"bytes", "INTEGER", .read = read_bytes},
    {0},
};

const Column tensor_hidden_columns[] = {
    {"data", "BLOB", read_data, .is_hidden = true},
    {"npy", "BLOB", read_npy, .is_hidden = true},
    {"proto", "BLOB", read_proto, .is_hidden = true},
    {"value", "", read_value, .is_hidden = true},
    {"variable", "TEXT", .key = key_variable, .is_hidden = true},
    {"role", "TEXT", read_role, .is_hidden = true},
    {"hash", "TEXT", read_hash, .is_hidden = true},
    {"ref", "TEXT", read_ref, .is_hidden = true},
    {"quantization", "TEXT", read_quantization, .is_hidden = true},
    {0},
};

bool enter_tensors(Scan *scan, Error *error) {
  (void)error;
  scan->n_rows = scan->contents.tensors.count;
  return true;
}

void leave_tensors(Scan *scan) { read_ahead_free(&((TensorRows *)scan->state)->hashes); }

const Table tensors_table = {
    .name = "tensors",
    .arguments = {"source"},
    .n_required = 1,
    .columns = {tensor_leading_columns, size_columns, tensor_hidden_columns},
    .state_size = sizeof(TensorRows),
    .enter = enter_tensors,
    .leave = leave_tensors,
};
