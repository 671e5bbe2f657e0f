// Columns, and parts of columns, that several tables share.
#pragma once

#include "kernel/decode.h"
#include "model/variable.h"
#include "read/read_ahead.h"
#include "sqlite/scan.h"

bool read_file(Scan *scan, sqlite3_context *out, Error *error);
#define FILE_COLUMN \
  { "file", "TEXT", read_file, .is_file = true }

bool check_dtype_literal(Text literal, Error *error);
bool check_shape_literal(Text literal, Error *error);

// The role of the variable that a tensor stores.
bool result_role(sqlite3_context *out, Tensor *tensor, Error *error);
bool result_quantization(sqlite3_context *out, Tensor *tensor, Error *error);

// These take one of some elements that were read together, and verified.
bool result_element(sqlite3_context *out, const Tensor *tensor, const void *elements, size_t index,
                    Error *error);
// As an INTEGER. False, with no result, if SQLite has no such integer.
bool result_integer(sqlite3_context *out, Exact value);
Exact exact_element(const Dtype *dtype, const void *elements, size_t index);

// For the tables that have a row for each tensor. Their state starts with this.
typedef struct {
  ReadAhead hashes;
} TensorRows;

static inline Tensor *row_tensor(const Scan *scan) {
  return scan->contents.tensors.items[scan->row];
}
bool enter_tensors(Scan *scan, Error *error);
void leave_tensors(Scan *scan);
bool read_elements(Scan *scan, sqlite3_context *out, Error *error);
extern const Column tensor_leading_columns[], tensor_hidden_columns[];
