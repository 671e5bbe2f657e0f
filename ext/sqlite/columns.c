#include "sqlite/columns.h"

#include <math.h>

#include "analysis/scales.h"
#include "base/json.h"
#include "io/stream.h"
#include "model/variable.h"
#include "ops/schemes/assembly.h"

bool read_file(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  if (!contents_are_open(&scan->contents)) return result_string(out, scan_location(scan)->name);
  return result_string(out, scan->contents.file);
}

bool check_dtype_literal(Text literal, Error *error) {
  if (text_starts(literal, "unknown(")) return true;
  return dtype_parse(literal, error);
}

bool check_shape_literal(Text literal, Error *error) {
  Numbers dims;
  if (!numbers_parse(literal, &dims, error)) {
    Error ignored;
    if (!pattern_parse(literal, &dims, &ignored)) return false;
    return misuse(error, "`shape =` takes no wildcards; use shape_match(shape, '%s')",
                  shown(literal).text);
  }
  Buffer spelling = {0};
  shape_write(&spelling, numbers_shape(&dims));
  bool ok = buffer_ok(&spelling, error);
  if (ok && !text_equal(literal, buffer_text(&spelling)))
    ok = misuse(error, "the shape '%s' is spelt '%s'", shown(literal).text,
                shown(buffer_text(&spelling)).text);
  buffer_free(&spelling);
  return ok;
}

bool result_role(sqlite3_context *out, Tensor *tensor, Error *error) {
  Variable *variable;
  if (!tensor_variable(tensor, &variable, error)) return false;
  // A part may look like a counter, or be shared among weights. It has the role of its codes.
  Assembly *assembly = NULL;
  bool is_in_doubt = variable && variable->role != ROLE_MODEL;
  if (is_in_doubt && !tensor_assembly(tensor_origin(tensor), &assembly, error)) return false;
  if (assembly) variable = assembly->parts.items[0]->variable;
  return result_string(out, role_name(variable ? variable->role : ROLE_OTHER));
}

bool result_quantization(sqlite3_context *out, Tensor *tensor, Error *error) {
  int limit = sqlite3_limit(sqlite3_context_db_handle(out), SQLITE_LIMIT_LENGTH, -1);
  Buffer json = {0};
  bool ok = describe_quantization(tensor, (uint64_t)limit, &json, error) && buffer_ok(&json, error);
  if (ok && json.size > 0) return result_buffer(out, &json, error);
  buffer_free(&json);
  return ok;
}

Exact exact_element(const Dtype *dtype, const void *elements, size_t index) {
  Exact values[EXACT_BATCH];
  decode_exact(dtype, element_at(dtype, elements, index), dtype->block, values);
  return values[dtype->block > 1 ? index % dtype->block : 0];
}

bool result_integer(sqlite3_context *out, Exact value) {
  if (exact_integer(value) > INT64_MAX) return false;
  sqlite3_result_int64(out, (sqlite3_int64)exact_integer(value));
  return true;
}

static bool fetch_string(StringRef string, Buffer *bytes, Error *error) {
  void *space = buffer_extend(bytes, string.size);
  if (!buffer_ok(bytes, error)) return false;
  if (string.size == 0) return true;
  if (!extent_peek(string.extent, string.offset, string.size, space, error)) return false;
  return file_unchanged(string.extent->file, error);
}

// As TEXT if it is UTF-8, and else as a BLOB.
static bool result_stored_string(sqlite3_context *out, StringRef string, Error *error) {
  int limit = sqlite3_limit(sqlite3_context_db_handle(out), SQLITE_LIMIT_LENGTH, -1);
  if (string.size > (uint64_t)limit)
    return fail(error, FAULT_LIMIT, "a string is over SQLite's limit for a value");
  Buffer bytes = {0};
  bool ok = fetch_string(string, &bytes, error);
  if (ok && is_utf8(buffer_text(&bytes)))
    result_text(out, buffer_text(&bytes));
  else if (ok)
    sqlite3_result_blob64(out, bytes.data, bytes.size, SQLITE_TRANSIENT);
  buffer_free(&bytes);
  return ok;
}

static bool result_complex(sqlite3_context *out, Exact value, Error *error) {
  Buffer text = {0};
  if (isnan(value.real) || isnan(value.imaginary)) return true;
  Json real = json_real(value.real), imaginary = json_real(value.imaginary);
  buffer_add_byte(&text, '[');
  json_write(&text, &real);
  buffer_add_byte(&text, ',');
  json_write(&text, &imaginary);
  buffer_add_byte(&text, ']');
  return result_buffer(out, &text, error);
}

bool result_element(sqlite3_context *out, const Tensor *tensor, const void *elements, size_t index,
                    Error *error) {
  const Dtype *dtype = tensor->dtype;
  if (dtype->kind == KIND_STRING)
    return result_stored_string(out, ((const StringRef *)elements)[index], error) ||
           blame_tensor(tensor, error);
  Exact value = exact_element(dtype, elements, index);
  if (dtype->part) return result_complex(out, value, error);
  if (!dtype_is_integer(dtype)) return result_real(out, value.real);
  if (result_integer(out, value)) return true;
  // SQLite has no such integer, and a REAL would round it.
  Buffer digits = {0};
  buffer_printf(&digits, "%" PRIu64, (uint64_t)exact_integer(value));
  return result_buffer(out, &digits, error);
}
