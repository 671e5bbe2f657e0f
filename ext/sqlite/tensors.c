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
  return tensor_size(row_tensor(scan), &size, error) && result_count(out, size);
}

static bool read_data(Scan *scan, sqlite3_context *out, Error *error) {
  return scan_result_blob(scan, encode_data, row_tensor(scan), out, error);
}

static bool read_npy(Scan *scan, sqlite3_context *out, Error *error) {
  return scan_result_blob(scan, encode_npy, row_tensor(scan), out, error);
}

static bool read_proto(Scan *scan, sqlite3_context *out, Error *error) {
  return scan_result_blob(scan, encode_proto, row_tensor(scan), out, error);
}

static bool read_value(Scan *scan, sqlite3_context *out, Error *error) {
  Tensor *tensor = row_tensor(scan);
  StringRef element; // the largest kind
  if (tensor->elements != 1 || !tensor_has_elements(tensor)) return true;
  return tensor_prepare(tensor, error) && tensor_read(tensor, 0, 1, &element, error) &&
         tensor_verify(tensor, VERIFY_READ, error) &&
         result_element(out, tensor, &element, 0, error);
}

static bool key_variable(Scan *scan, Text *name, Error *error) {
  return tensor_variable_label(row_tensor(scan), name, error);
}

static bool read_role(Scan *scan, sqlite3_context *out, Error *error) {
  return result_role(out, row_tensor(scan), error);
}

static bool read_hash(Scan *scan, sqlite3_context *out, Error *error) {
  const char *hash;
  return !tensor_has_values(row_tensor(scan)) ||
         (tensor_hash(row_tensor(scan), &hash, error) && result_string(out, hash));
}

static bool read_ref(Scan *scan, sqlite3_context *out, Error *error) {
  Checkpoint *checkpoint = scan->checkpoint;
  if (checkpoint->only || !checkpoint->name) return result_text(out, checkpoint->ref);
  if (!checkpoint_index(checkpoint, error)) return false;
  Buffer ref = {0};
  return ref_write(&ref, row_tensor(scan), error) && result_buffer(out, &ref, error);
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
    {0},
};

bool enter_tensors(Scan *scan, Error *error) {
  (void)error;
  scan->n_rows = scan->checkpoint->tensors.count;
  return true;
}

const Table tensors_table = {
    .name = "tensors",
    .arguments = {"source"},
    .n_required = 1,
    .columns = {tensor_leading_columns, size_columns, tensor_hidden_columns},
    .enter = enter_tensors,
};
