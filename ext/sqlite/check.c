// tensor_check(source): a row for each problem.
#include "analysis/check.h"
#include "sqlite/columns.h"

static bool enter(Scan *scan, Error *error) {
  Problems *problems = scan->state;
  if (scan->failure) *error = *scan->failure;
  bool ok = scan->checkpoint ? check_checkpoint(scan->checkpoint, &scan->arena, problems, error)
                             : check_unopened(&scan->statement->snapshot,
                                              scan->source.locations.items[scan->group].path,
                                              &scan->arena, problems, error);
  scan->n_rows = problems->count;
  return ok;
}

static const Problem *row_problem(const Scan *scan) {
  return &((const Problems *)scan->state)->items[scan->row];
}

static bool key_name(Scan *scan, Text *name, Error *error) {
  (void)error;
  *name = row_problem(scan)->tensor;
  return true;
}

static bool read_code(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_string(out, fault_code(row_problem(scan)->fault));
}

static bool read_problem(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_string(out, row_problem(scan)->message);
}

static const Column columns[] = {
    FILE_COLUMN,
    {"name", "TEXT", .key = key_name},
    {"code", "TEXT", .read = read_code},
    {"problem", "TEXT", .read = read_problem},
    {0},
};

const Table check_table = {
    .name = "tensor_check",
    .arguments = {"source"},
    .n_required = 1,
    .columns = {columns},
    .state_size = sizeof(Problems),
    .surveys = true,
    .enter = enter,
};
