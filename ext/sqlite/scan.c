#include "sqlite/scan.h"

#include <stdlib.h>

// SQLite may keep a blob long after its row, so the two share it, with no copy.
typedef struct SharedBlob {
  size_t references, size;
  char bytes[];
} SharedBlob;

static void release_blob(void *bytes) {
  SharedBlob *blob = (SharedBlob *)((char *)bytes - offsetof(SharedBlob, bytes));
  if (--blob->references == 0) free(blob);
}

static void forget_blob(Scan *scan) {
  if (scan->blob) release_blob(scan->blob->bytes);
  scan->blob = NULL;
}

// Leaves the scan with no blob if the tensor has none.
static bool encode_blob(Scan *scan, Encoder *encode, Tensor *tensor, Error *error) {
  forget_blob(scan);
  int limit = sqlite3_limit(scan->statement->connection->db, SQLITE_LIMIT_LENGTH, -1);
  Buffer buffer = {0};
  buffer_extend(&buffer, sizeof(SharedBlob));
  bool exists = false;
  bool ok = encode(tensor, (uint64_t)limit, &buffer, &exists, error) && buffer_ok(&buffer, error);
  if (!ok || !exists) {
    buffer_free(&buffer);
    return ok;
  }
  scan->blob = (SharedBlob *)buffer.data;
  scan->blob->references = 1;
  scan->blob->size = buffer.size - sizeof(SharedBlob);
  scan->blob_encoder = encode;
  return true;
}

bool scan_result_blob(Scan *scan, Encoder *encode, Tensor *tensor, sqlite3_context *out,
                      Error *error) {
  bool is_kept = scan->blob && scan->blob_encoder == encode;
  if (!is_kept && !encode_blob(scan, encode, tensor, error)) return blame_tensor(tensor, error);
  if (!scan->blob) return true;
  scan->blob->references++;
  sqlite3_result_blob64(out, scan->blob->bytes, scan->blob->size, release_blob);
  return true;
}

static void leave_group(Scan *scan) {
  if (scan->state && scan->table->leave) scan->table->leave(scan);
  contents_release(&scan->contents);
  arena_free(&scan->arena);
  scan->failure = NULL;
  scan->state = NULL;
  scan->memos = (Memos){.arena = &scan->arena};
  scan->is_entered = false;
}

static bool open_group(Scan *scan, Error *error) {
  bool is_open = source_open(&scan->source, scan->group, &scan->contents, error);
  if (!scan->table->reports_unreadable)
    return is_open && contents_are_whole(&scan->contents, error);
  if (is_open) return true;
  if (error_is_fatal(error)) return false;
  scan->failure = arena_copy(&scan->arena, error, sizeof *error, error);
  return scan->failure;
}

static bool enter_group(Scan *scan, size_t group, Error *error) {
  if (scan->is_entered && scan->group == group) return true;
  leave_group(scan);
  scan->group = group;
  if (!workers_proceed(&scan->statement->connection->workers, error)) return false;
  scan->state = NEW(&scan->arena, char, scan->table->state_size, error);
  if (!scan->state) return false;
  if (!scan->table->reads_own_arguments && !open_group(scan, error)) return false;
  scan->is_entered = scan->table->enter(scan, error);
  return scan->is_entered;
}

Memos *scan_memos(Scan *scan) {
  Checkpoint *checkpoint = scan->contents.checkpoint;
  bool rows_are_fixed = checkpoint && !scan->table->reports_unreadable;
  return rows_are_fixed ? &checkpoint->memos : &scan->memos;
}

static const NameIndex *index_column(Scan *scan, const Column *column, Error *error) {
  Memos *memos = scan_memos(scan);
  NameIndex *index = memo_find(memos, column);
  if (index) return index;
  index = NEW(memos->arena, NameIndex, 1, error);
  if (!index || !name_index_reserve(index, memos->arena, scan->n_rows, error)) return NULL;
  for (scan->row = 0; scan->row < scan->n_rows; scan->row++) {
    Text key = {0};
    if (!column->key(scan, &key, error)) return NULL;
    if (key.data && !name_index_add(index, memos->arena, key, scan->row, error)) return NULL;
  }
  return memo_keep(memos, column, index, error) ? index : NULL;
}

static bool has_row(const Scan *scan) {
  if (scan->selection.column) return scan->match;
  return scan->row < min_u64(scan->n_rows, scan->selection.end);
}

static bool seek_in_group(Scan *scan, Error *error) {
  const Selection *selection = &scan->selection;
  scan->match = NULL;
  if (selection->column) {
    scan->index = index_column(scan, selection->column, error);
    if (!scan->index) return false;
    scan->match = name_index_find(scan->index, selection->key);
  }
  scan->row = scan->match ? scan->match->value : selection->first;
  return true;
}

// Goes to the first selected row, in that group or a later one.
static bool seek_from(Scan *scan, size_t group, Error *error) {
  scan->is_done = true;
  for (; group < scan->end_group && scan->is_done; group++) {
    if (!enter_group(scan, group, error) || !seek_in_group(scan, error)) return false;
    scan->is_done = !has_row(scan);
  }
  return true;
}

bool scan_start(Scan *scan, Selection selection, Error *error) {
  forget_blob(scan);
  scan->key.size = 0;
  buffer_add_text(&scan->key, selection.key);
  if (!buffer_ok(&scan->key, error)) return false;
  selection.key = buffer_text(&scan->key);
  scan->selection = selection;
  size_t first = 0;
  scan->end_group = scan->table->reads_own_arguments ? 1 : scan->source.locations.count;
  if (selection.file.data &&
      !source_find(&scan->source, selection.file, &first, &scan->end_group, error))
    return false;
  return seek_from(scan, first, error);
}

// A long listing has left the processor's cache. A tensor must come before it can lead to its name.
// Unless it is inlined, gcc drops it for having no effect.
__attribute__((always_inline)) static inline void prefetch_tensors(const Scan *scan) {
  enum { NAME_AHEAD = 8, TENSOR_AHEAD = 16 };
  TensorList tensors = scan->contents.tensors;
  if (scan->match || scan->row + TENSOR_AHEAD >= tensors.count) return;
  const Tensor *later = tensors.items[scan->row + TENSOR_AHEAD];
  __builtin_prefetch(&later->name);
  __builtin_prefetch(&later->elements);
  const Tensor *sooner = tensors.items[scan->row + NAME_AHEAD];
  __builtin_prefetch(sooner->name.data);
  __builtin_prefetch(sooner->shape.dims);
}

bool scan_next(Scan *scan, Error *error) {
  forget_blob(scan);
  if (scan->match) scan->match = name_index_next(scan->index, scan->match);
  scan->row = scan->match ? scan->match->value : scan->row + 1;
  if (!has_row(scan)) return seek_from(scan, scan->group + 1, error);
  prefetch_tensors(scan);
  return true;
}

static bool take_arguments(Scan *scan, const Argument *arguments, Error *error) {
  for (int i = 0; i < MAX_ARGUMENTS; i++) {
    scan->arguments[i].is_blob = arguments[i].is_blob;
    if (!arguments[i].text.data) continue;
    if (!arena_text(&scan->arguments_arena, arguments[i].text, &scan->arguments[i].text, error))
      return false;
  }
  if (scan->table->reads_own_arguments) return true;
  FolderMeaning meaning = FOLDER_MEANS_ONE;
  if (scan->table->folder_meaning && !scan->table->folder_meaning(scan, &meaning, error))
    return false;
  const Argument *source = &scan->arguments[0];
  return source_init(&scan->source, &scan->statement->catalog, source->text, source->is_blob,
                     meaning, error);
}

Scan *scan_new(Statement *statement, const Table *table, const Argument *arguments, Error *error) {
  Scan *scan = allocate(sizeof *scan, error);
  if (!scan) return NULL;
  *scan = (Scan){.table = table, .statement = statement, .n_changes = statement->n_changes};
  if (take_arguments(scan, arguments, error)) return scan;
  scan_free(scan);
  return NULL;
}

static bool arguments_equal(Argument a, Argument b) {
  if (!a.text.data || !b.text.data) return a.text.data == b.text.data;
  return a.is_blob == b.is_blob && text_equal(a.text, b.text);
}

bool scan_is_for(const Scan *scan, const Table *table, const Argument *arguments) {
  if (!scan || scan->table != table || scan->n_changes != scan->statement->n_changes) return false;
  for (int i = 0; i < MAX_ARGUMENTS; i++)
    if (!arguments_equal(scan->arguments[i], arguments[i])) return false;
  return true;
}

void scan_free(Scan *scan) {
  if (!scan) return;
  forget_blob(scan);
  leave_group(scan);
  source_free(&scan->source);
  arena_free(&scan->arguments_arena);
  buffer_free(&scan->key);
  free(scan);
}
