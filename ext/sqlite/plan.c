#include "sqlite/plan.h"

enum {
  USE_NONE = 0,
  USE_ARGUMENT = 'A',
  USE_FILE = 'F',
  USE_KEY = 'K',
  USE_EQUAL = '=',
  USE_LOW = '>',
  USE_HIGH = '<',
  USE_MISSPELT = '?',
  FIRST_COLUMN = 'a'
};
// A plan's flags are this bit, with the number of its preparation above it.
enum { IS_SELECTIVE = 1, PREPARATION_SHIFT = 1 };
enum { MOST_USES = 12, ANY_COLUMN = -1 };

typedef struct {
  sqlite3_index_info *info;
  char text[2 * MOST_USES + 1];
  size_t size;
  bool is_awaited[MAX_ARGUMENTS]; // it is given, but only once another table has been read
  bool is_selective;              // as in Selection
} Plan;

static bool plan_has(const Plan *plan, char use, int column) {
  for (size_t i = 0; i < plan->size; i += 2)
    if (plan->text[i] == use &&
        (column == ANY_COLUMN || plan->text[i + 1] == FIRST_COLUMN + column))
      return true;
  return false;
}

static void add_use(Plan *plan, char use, int constraint) {
  plan->text[plan->size++] = use;
  plan->text[plan->size++] = (char)(FIRST_COLUMN + plan->info->aConstraint[constraint].iColumn);
  plan->info->aConstraintUsage[constraint].argvIndex = (int)plan->size / 2;
  plan->info->aConstraintUsage[constraint].omit = use == USE_ARGUMENT;
}

static const Column *column_at(const Layout *layout, int index) {
  index -= layout->n_arguments;
  return index >= 0 && index < layout->n_columns ? layout->columns[index] : NULL;
}

static bool is_binary_equality(sqlite3_index_info *info, int constraint) {
  return info->aConstraint[constraint].op == SQLITE_INDEX_CONSTRAINT_EQ &&
         !sqlite3_stricmp(sqlite3_vtab_collation(info, constraint), "BINARY");
}

static char use_for_lookup(const Column *column, sqlite3_index_info *info, int constraint) {
  if (!is_binary_equality(info, constraint)) return USE_NONE;
  // IN is left to SQLite, which loses a list's affinity and collations when it looks up each item.
  if (sqlite3_vtab_in(info, constraint, -1)) return USE_NONE;
  if (column->is_file) return USE_FILE;
  return column->key ? USE_KEY : USE_NONE;
}

static char use_for(const Column *column, sqlite3_index_info *info, int constraint) {
  if (!column->is_row_number) return use_for_lookup(column, info, constraint);
  switch (info->aConstraint[constraint].op) {
  case SQLITE_INDEX_CONSTRAINT_EQ: return USE_EQUAL;
  case SQLITE_INDEX_CONSTRAINT_GT:
  case SQLITE_INDEX_CONSTRAINT_GE: return USE_LOW;
  case SQLITE_INDEX_CONSTRAINT_LT:
  case SQLITE_INDEX_CONSTRAINT_LE: return USE_HIGH;
  default: return USE_NONE;
  }
}

static bool is_misspelt_literal(const Column *column, sqlite3_index_info *info, int constraint) {
  if (!column->check || !is_binary_equality(info, constraint)) return false;
  sqlite3_value *literal;
  if (sqlite3_vtab_rhs_value(info, constraint, &literal) != SQLITE_OK) return false;
  if (sqlite3_value_type(literal) != SQLITE_TEXT) return false;
  Text text;
  Error ignored; // it is met again when the plan is followed
  return !value_text(literal, &text, &ignored) || !column->check(text, &ignored);
}

// An argument that a named table stores is taken too, so that another value can be refused.
static void plan_arguments(const Layout *layout, Plan *plan) {
  sqlite3_index_info *info = plan->info;
  // Backwards, since those in the call's parentheses come last.
  for (int i = info->nConstraint; i--;) {
    int column = info->aConstraint[i].iColumn;
    bool is_argument = column >= 0 && column < layout->n_arguments;
    if (!is_argument || info->aConstraint[i].op != SQLITE_INDEX_CONSTRAINT_EQ) continue;
    if (plan_has(plan, USE_ARGUMENT, column)) continue;
    plan->is_awaited[column] = !info->aConstraint[i].usable;
    if (info->aConstraint[i].usable) add_use(plan, USE_ARGUMENT, i);
  }
}

static bool must_wait_for_argument(const Layout *layout, const Plan *plan) {
  for (int i = 0; i < layout->n_arguments; i++)
    if (plan->is_awaited[i] && !layout->stored[i].text.data) return true;
  return false;
}

// The column that a condition is on; NULL if it is on none, or can't be used yet.
static const Column *constrained_column(const Layout *layout, const sqlite3_index_info *info,
                                        int constraint) {
  int op = info->aConstraint[constraint].op;
  // These two come with a column's number, which means nothing.
  if (op == SQLITE_INDEX_CONSTRAINT_LIMIT || op == SQLITE_INDEX_CONSTRAINT_OFFSET) return NULL;
  if (!info->aConstraint[constraint].usable) return NULL;
  return column_at(layout, info->aConstraint[constraint].iColumn);
}

// Takes the first condition for each use.
static void plan_conditions(const Layout *layout, Plan *plan) {
  sqlite3_index_info *info = plan->info;
  for (int i = 0; i < info->nConstraint; i++) {
    const Column *column = constrained_column(layout, info, i);
    if (!column) continue;
    if (column->key) plan->is_selective = true;
    char use = use_for(column, info, i);
    if (is_misspelt_literal(column, info, i)) use = USE_MISSPELT;
    if (use != USE_NONE && !plan_has(plan, use, ANY_COLUMN)) add_use(plan, use, i);
  }
}

static void estimate(const Layout *layout, const Plan *plan) {
  double rows = 1e5;
  if (plan_has(plan, USE_FILE, ANY_COLUMN)) rows /= 4;
  if (plan_has(plan, USE_LOW, ANY_COLUMN)) rows /= 4;
  if (plan_has(plan, USE_HIGH, ANY_COLUMN)) rows /= 4;
  if (plan_has(plan, USE_KEY, ANY_COLUMN) || plan_has(plan, USE_EQUAL, ANY_COLUMN)) rows /= 1e4;
  // SQLite 3.40 plans each branch of an OR without the arguments, so their lack is no error yet.
  for (int i = 0; i < layout->n_arguments; i++) {
    bool is_needed = i < layout->table->n_required && !layout->stored[i].text.data;
    if (plan->is_awaited[i] || (is_needed && !plan_has(plan, USE_ARGUMENT, i))) rows = 1e18;
  }
  plan->info->estimatedCost = rows;
  plan->info->estimatedRows = (sqlite3_int64)rows;
}

static bool is_ordered_by_row(const Layout *layout, const sqlite3_index_info *info) {
  if (info->nOrderBy != 1 || info->aOrderBy->desc) return false;
  const Column *column = column_at(layout, info->aOrderBy->iColumn);
  return column && column->is_row_number;
}

int plan_preparation(int flags) { return flags >> PREPARATION_SHIFT; }

int plan_query(const Layout *layout, int preparation, sqlite3_index_info *info) {
  Plan plan = {.info = info};
  plan_arguments(layout, &plan);
  // This has SQLite try another order for the join.
  if (must_wait_for_argument(layout, &plan)) return SQLITE_CONSTRAINT;
  plan_conditions(layout, &plan);
  estimate(layout, &plan);

  info->orderByConsumed = is_ordered_by_row(layout, info);
  info->idxNum = preparation << PREPARATION_SHIFT;
  if (plan.is_selective) info->idxNum |= IS_SELECTIVE;
  info->needToFreeIdxStr = true;
  info->idxStr = sqlite3_mprintf("%s", plan.text);
  return info->idxStr ? SQLITE_OK : SQLITE_NOMEM;
}

// A bound is widened by one, which spares telling `<` from `<=`, and whole numbers from others.
static void narrow_rows(char use, sqlite3_value *value, Selection *selection) {
  int type = sqlite3_value_type(value);
  if (type != SQLITE_INTEGER && type != SQLITE_FLOAT) return;
  int64_t bound = sqlite3_value_int64(value);
  if (use != USE_HIGH && bound > 0) selection->first = max_u64(selection->first, (uint64_t)bound);
  if (use != USE_LOW) selection->end = min_u64(selection->end, bound < 0 ? 0 : (uint64_t)bound + 1);
}

static bool look_up(char use, const Column *column, sqlite3_value *value, Selection *selection,
                    Error *error) {
  // Whether a number equals a name is for SQLite's affinity rules.
  if (sqlite3_value_type(value) != SQLITE_TEXT) return true;
  if (use == USE_FILE) return value_text(value, &selection->file, error);
  selection->column = column;
  return value_text(value, &selection->key, error);
}

bool plan_check_spelling(const Layout *layout, const char *plan, sqlite3_value **values,
                         Error *error) {
  for (; plan && *plan; plan += 2, values++) {
    if (plan[0] != USE_MISSPELT) continue;
    Text literal;
    return value_text(*values, &literal, error) &&
           column_at(layout, plan[1] - FIRST_COLUMN)->check(literal, error);
  }
  return true;
}

bool plan_follow(const Layout *layout, int flags, const char *plan, sqlite3_value **values,
                 sqlite3_value **arguments, Selection *selection, Error *error) {
  *selection = (Selection){.end = UINT64_MAX, .is_selective = flags & IS_SELECTIVE};
  for (; plan && *plan; plan += 2, values++) {
    char use = plan[0];
    int column = plan[1] - FIRST_COLUMN;
    if (use == USE_MISSPELT) continue;
    if (use == USE_ARGUMENT)
      arguments[column] = *values;
    else if (sqlite3_value_type(*values) == SQLITE_NULL)
      selection->end = 0;
    else if (use != USE_FILE && use != USE_KEY)
      narrow_rows(use, *values, selection);
    else if (!look_up(use, column_at(layout, column), *values, selection, error))
      return false;
  }
  return true;
}
