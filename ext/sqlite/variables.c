// variables(source): a row for each variable.
#include "analysis/wholes.h"
#include "model/variable.h"
#include "ops/schemes/assembly.h"
#include "source/ref.h"
#include "sqlite/columns.h"

static Variable *row_variable(const Scan *scan) {
  return ((const Variables *)scan->state)->items[scan->row];
}

static bool enter(Scan *scan, Error *error) {
  Variables *variables = scan->state;
  if (!contents_variables(&scan->contents, &scan->arena, variables, error)) return false;
  if (!join_variables(&scan->contents, &scan->arena, variables, error)) return false;
  scan->n_rows = variables->count;
  return true;
}

static bool key_name(Scan *scan, Text *name, Error *error) {
  return variable_name(row_variable(scan), name, error);
}

static bool key_path(Scan *scan, Text *path, Error *error) {
  return variable_path(row_variable(scan), path, error);
}

static bool key_tensor(Scan *scan, Text *name, Error *error) {
  (void)error;
  const Tensor *tensor = row_variable(scan)->tensor;
  if (tensor) *name = tensor_as_stored(tensor)->name;
  return true;
}

static bool key_slot_of(Scan *scan, Text *name, Error *error) {
  (void)error;
  if (row_variable(scan)->slot_of) *name = row_variable(scan)->slot_of->name;
  return true;
}

static bool read_dtype(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  const Dtype *dtype = row_variable(scan)->dtype;
  return result_string(out, dtype ? dtype->name : NULL);
}

// A weight in a scheme that we don't decode may have no known shape, but a damaged one is an error.
static bool check_shape_is_sound(const Variable *variable, Error *error) {
  const Tensor *tensor = variable->tensor;
  if (!tensor || !tensor_is_whole(tensor) || tensor->assembly->has_shape) return true;
  if (tensor->flaw->fault == FAULT_UNEXAMINED) return true;
  fail_with_flaw(error, tensor->flaw);
  return blame_tensor(tensor, error);
}

static bool read_shape(Scan *scan, sqlite3_context *out, Error *error) {
  if (!check_shape_is_sound(row_variable(scan), error)) return false;
  return result_shape(out, row_variable(scan)->shape, error);
}

// Where the declared shape is open, the saved value tells.
static bool read_count(Scan *scan, sqlite3_context *out, Error *error) {
  const Variable *variable = row_variable(scan);
  uint64_t elements;
  if (variable->shape.rank >= 0 && shape_count(variable->shape, &elements, error))
    return result_count(out, elements);
  if (!variable->tensor || tensor_is_whole(variable->tensor))
    return check_shape_is_sound(variable, error);
  return result_count(out, variable->tensor->elements);
}

static bool read_trainable(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  int trainable = row_variable(scan)->trainable;
  if (trainable == NOT_RECORDED) return true;
  return result_count(out, (uint64_t)trainable);
}

static bool read_synchronization(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  int number = row_variable(scan)->synchronization;
  if (number == NOT_RECORDED) return true;
  return result_string(out, synchronization_name(number).text);
}

static bool read_aggregation(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  int number = row_variable(scan)->aggregation;
  if (number == NOT_RECORDED) return true;
  return result_string(out, aggregation_name(number).text);
}

static bool read_device(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_text(out, row_variable(scan)->device);
}

static bool read_components(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_text(out, row_variable(scan)->components);
}

static bool read_role(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_string(out, role_name(row_variable(scan)->role));
}

static bool read_slot(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_text(out, row_variable(scan)->slot);
}

static bool read_quantization(Scan *scan, sqlite3_context *out, Error *error) {
  Tensor *tensor = row_variable(scan)->tensor;
  return !tensor || result_quantization(out, tensor, error);
}

static bool read_ref(Scan *scan, sqlite3_context *out, Error *error) {
  const Variable *variable = row_variable(scan);
  if (!variable->tensor || !variable->owner->name) return true;
  Buffer ref = {0};
  if (ref_write_variable(&ref, variable, error)) return result_buffer(out, &ref, error);
  buffer_free(&ref);
  return false;
}

static const Column columns[] = {
    FILE_COLUMN,
    {"name", "TEXT", .key = key_name},
    {"dtype", "TEXT", read_dtype, .check = check_dtype_literal},
    {"shape", "TEXT", read_shape, .check = check_shape_literal},
    {"elements", "INTEGER", .read = read_count},
    {"trainable", "INTEGER", .read = read_trainable},
    {"synchronization", "TEXT", .read = read_synchronization},
    {"aggregation", "TEXT", .read = read_aggregation},
    {"device", "TEXT", .read = read_device},
    {"components", "TEXT", .read = read_components},
    {"tensor", "TEXT", .key = key_tensor},
    {"path", "TEXT", .key = key_path},
    {"role", "TEXT", .read = read_role},
    {"slot", "TEXT", .read = read_slot},
    {"slot_of", "TEXT", .key = key_slot_of},
    {"quantization", "TEXT", read_quantization, .is_hidden = true},
    {"ref", "TEXT", read_ref, .is_hidden = true},
    {0},
};

const Table variables_table = {
    .name = "variables",
    .arguments = {"source"},
    .n_required = 1,
    .columns = {columns},
    .state_size = sizeof(Variables),
    .enter = enter,
};
