// tensor_lora(base, adapter): a row for each tensor of the base that merging the adapter changes.
#include "adapter/lora.h"

#include "sqlite/columns.h"

typedef struct {
  Contents sides[2];
  LoraChanges changes;
} State;

static bool open_side(Scan *scan, size_t side, Error *error) {
  Contents *contents = &((State *)scan->state)->sides[side];
  Argument argument = scan->arguments[side];
  if (!source_open_one(&scan->statement->catalog, argument.text, argument.is_blob, contents, error))
    return false;
  if (contents->checkpoint && contents->file) return true;
  return misuse(error, "tensor_lora takes the paths of a model and of an adapter");
}

static bool enter(Scan *scan, Error *error) {
  State *state = scan->state;
  if (!open_side(scan, 0, error) || !open_side(scan, 1, error)) return false;
  Checkpoint *base = state->sides[0].checkpoint, *adapter = state->sides[1].checkpoint;
  if (!lora_plan(base, adapter, &scan->arena, &state->changes, error)) return false;
  scan->n_rows = state->changes.tensors.count;
  return true;
}

static void leave(Scan *scan) {
  State *state = scan->state;
  contents_release(&state->sides[0]);
  contents_release(&state->sides[1]);
}

static const LoraChange *row_change(const Scan *scan) {
  return &((const State *)scan->state)->changes.tensors.items[scan->row];
}

static bool key_name(Scan *scan, Text *name, Error *error) {
  (void)error;
  *name = row_change(scan)->name;
  return true;
}

static bool read_rank(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return row_change(scan)->rank == 0 || result_count(out, (uint64_t)row_change(scan)->rank);
}

static bool read_scale(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return row_change(scan)->rank == 0 || result_real(out, row_change(scan)->scale);
}

static bool read_ref(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_text(out, row_change(scan)->ref);
}

static bool read_options(Scan *scan, sqlite3_context *out, Error *error) {
  (void)error;
  return result_text(out, ((const State *)scan->state)->changes.options);
}

static const Column columns[] = {
    {"name", "TEXT", .key = key_name},
    {"rank", "INTEGER", .read = read_rank},
    {"scale", "REAL", .read = read_scale},
    {"ref", "TEXT", read_ref, .is_hidden = true},
    {"options", "TEXT", read_options, .is_hidden = true},
    {0},
};

const Table lora_table = {
    .name = "tensor_lora",
    .arguments = {"base", "adapter"},
    .n_required = 2,
    .columns = {columns},
    .state_size = sizeof(State),
    .reads_own_arguments = true,
    .enter = enter,
    .leave = leave,
};
