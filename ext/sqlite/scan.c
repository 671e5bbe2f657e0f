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

bool scan_result_blob(Scan *scan, Encoder *encode, Tensor *tensor, sqlite3_context *out,
                      Error *error) {
  if (!scan->blob || scan->blob_encoder != encode) {
    forget_blob(scan);
    Buffer buffer = {0};
    bool exists = false;
    buffer_extend(&buffer, sizeof(SharedBlob));
    bool ok =
        encode(tensor,
               (uint64_t)sqlite3_limit(scan->statement->connection->db, SQLITE_LIMIT_LENGTH, -1),
               &buffer, &exists, error) &&
        buffer_ok(&buffer, error);
    if (!ok || !exists) {
      buffer_free(&buffer);
      return ok || blame_tensor(tensor, error);
    }
    scan->blob = (SharedBlob *)buffer.data;
    scan->blob->references = 1;
    scan->blob->size = buffer.size - sizeof(SharedBlob);
    scan->blob_encoder = encode;
  }
  scan->blob->references++;
  sqlite3_result_blob64(out, scan->blob->bytes, scan->blob->size, release_blob);
  return true;
}

static void leave_group(Scan *scan) {
  if (scan->state && scan->table->leave) scan->table->leave(scan);
  checkpoint_release(scan->checkpoint);
  arena_free(&scan->arena);
  scan->checkpoint = NULL;
  scan->failure = NULL;
  scan->state = NULL;
  scan->memos = (Memos){.arena = &scan->arena};
  scan->is_entered = false;
}

static bool open_checkpoint(Scan *scan, Error *error) {
  scan->checkpoint = source_open(&scan->source, scan->group, error);
  if (!scan->table->surveys)
    return scan->checkpoint && checkpoint_is_whole(scan->checkpoint, error);
  return scan->checkpoint ||
         (!error_is_fatal(error) &&
          (scan->failure = arena_copy(&scan->arena, error, sizeof *error, error)));
}

static bool enter_group(Scan *scan, size_t group, Error *error) {
  if (scan->is_entered && scan->group == group) return true;
  leave_group(scan);
  scan->group = group;
  return scan->is_entered =
             workers_proceed(&scan->statement->connection->workers, error) &&
             (scan->state = NEW(&scan->arena, char, scan->table->state_size, error)) &&
             (scan->table->reads_own_arguments || open_checkpoint(scan, error)) &&
             scan->table->enter(scan, error);
}

// It is kept with the checkpoint where possible, to outlast our visit to this group.
static const NameIndex *index_column(Scan *scan, const Column *column, Error *error) {
  Memos *memos =
      scan->checkpoint && !scan->table->surveys ? &scan->checkpoint->memos : &scan->memos;
  NameIndex *index = memo_find(memos, column);
  if (index) return index;
  if (!(index = NEW(memos->arena, NameIndex, 1, error)) ||
      !name_index_reserve(index, memos->arena, scan->n_rows, error))
    return NULL;
  for (scan->row = 0; scan->row < scan->n_rows; scan->row++) {
    Text key = {0};
    if (!column->key(scan, &key, error) ||
        (key.data && !name_index_add(index, memos->arena, key, scan->row, error)))
      return NULL;
  }
  return memo_keep(memos, column, index, error) ? index : NULL;
}

static bool has_row(const Scan *scan) {
  return scan->selection.column ? scan->match != NULL
                                : scan->row < min_u64(scan->n_rows, scan->selection.end);
}

static bool seek_from(Scan *scan, size_t group, Error *error) {
  const Selection *selection = &scan->selection;
  scan->is_done = true;
  for (; group < scan->end_group && scan->is_done; group++) {
    if (!enter_group(scan, group, error) ||
        (selection->column && !(scan->index = index_column(scan, selection->column, error))))
      return false;
    scan->match = selection->column ? name_index_find(scan->index, selection->key) : NULL;
    scan->row = scan->match ? scan->match->value : selection->first;
    scan->is_done = !has_row(scan);
  }
  return true;
}

bool scan_start(Scan *scan, Selection selection, Error *error) {
  forget_blob(scan);
  scan->key.size = 0;
  buffer_add_text(&scan->key, selection.key);
  selection.key = buffer_text(&scan->key);
  scan->selection = selection;
  size_t first = 0;
  scan->end_group = scan->table->reads_own_arguments ? 1 : scan->source.locations.count;
  return buffer_ok(&scan->key, error) &&
         (!selection.file.data ||
          source_find(&scan->source, selection.file, &first, &scan->end_group, error)) &&
         seek_from(scan, first, error);
}

bool scan_next(Scan *scan, Error *error) {
  forget_blob(scan);
  if (scan->match) scan->match = name_index_next(scan->index, scan->match);
  scan->row = scan->match ? scan->match->value : scan->row + 1;
  return has_row(scan) || seek_from(scan, scan->group + 1, error);
}

Scan *scan_new(Statement *statement, const Table *table, const Argument *arguments, Error *error) {
  Scan *scan = allocate(sizeof *scan, error);
  if (!scan) return NULL;
  *scan = (Scan){.table = table, .statement = statement, .n_changes = statement->n_changes};
  bool ok = true;
  for (int i = 0; ok && i < MAX_ARGUMENTS; i++) {
    scan->arguments[i].is_blob = arguments[i].is_blob;
    ok = !arguments[i].text.data ||
         arena_text(&scan->arguments_arena, arguments[i].text, &scan->arguments[i].text, error);
  }
  FolderMeaning meaning = table->surveys ? FOLDER_MEANS_ALL : FOLDER_MEANS_ONE;
  if (ok && (table->reads_own_arguments ||
             source_init(&scan->source, &statement->catalog, scan->arguments->text,
                         arguments->is_blob, meaning, error)))
    return scan;
  scan_free(scan);
  return NULL;
}

bool scan_is_for(const Scan *scan, const Table *table, const Argument *arguments) {
  bool is_same = scan && scan->table == table && scan->n_changes == scan->statement->n_changes;
  for (int i = 0; is_same && i < MAX_ARGUMENTS; i++) {
    const Argument *own = &scan->arguments[i];
    is_same = own->is_blob == arguments[i].is_blob && !own->text.data == !arguments[i].text.data &&
              text_equal(own->text, arguments[i].text);
  }
  return is_same;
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
