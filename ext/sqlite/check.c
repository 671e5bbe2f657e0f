// tensor_check(source, finite): a row for each problem.
#include "analysis/check.h"
#include "sqlite/columns.h"

static bool check_with_log(Scan *scan, bool wants_finite, Problems *problems, Error *error) {
  if (!scan->history) {
    SurveyLog empty = {.arena = &scan->arguments_arena};
    scan->history = arena_copy(empty.arena, &empty, sizeof empty, error);
    if (!scan->history) return false;
  }
  return check_checkpoint(scan->contents.checkpoint, wants_finite, scan->history, &scan->arena,
                          problems, error);
}

static bool find_problems(Scan *scan, Problems *problems, Error *error) {
  const Contents *contents = &scan->contents;
  Text finite = scan->arguments[1].text;
  bool wants_finite = text_is(finite, "1");
  if (finite.data && !wants_finite && !text_is(finite, "0"))
    return misuse(error, "the second argument of tensor_check, `finite`, must be true or false");
  if (contents->ref) return check_ref(contents->ref, wants_finite, &scan->arena, problems, error);
  if (contents->checkpoint) return check_with_log(scan, wants_finite, problems, error);
  *error = *scan->failure;
  const Location *location = scan_location(scan);
  bool is_expected = location->format || (location->path && is_named_as_checkpoint(location->path));
  return check_unopened(&scan->statement->snapshot, location->path, is_expected, &scan->arena,
                        problems, error);
}

static bool folder_meaning(const Scan *scan, FolderMeaning *meaning, Error *error) {
  (void)scan;
  (void)error;
  *meaning = FOLDER_MEANS_AUDIT;
  return true;
}

static bool enter(Scan *scan, Error *error) {
  Problems *problems = scan->state;
  if (!find_problems(scan, problems, error)) return false;
  scan->n_rows = problems->count;
  return true;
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
    .arguments = {"source", "finite"},
    .n_required = 1,
    .columns = {columns},
    .state_size = sizeof(Problems),
    .reports_unreadable = true,
    .folder_meaning = folder_meaning,
    .enter = enter,
};
