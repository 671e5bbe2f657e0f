// The legacy format is five pickles (magic, version, system, the object, the storages' keys), and
// then for each storage a u64 count of elements and its bytes. A storage that is pickled without
// torch.save is a call of torch.storage._load_from_bytes on a whole file of that format.
#include "format/pytorch/load.h"

#include "container/range.h"
#include "format/pytorch/bytes.h"
#include "format/pytorch/plain.h"
#include "model/globals.h"

enum { LEGACY_OBJECT = 3, LEGACY_KEYS, N_LEGACY_PICKLES };
enum { LEGACY_MAGIC_BYTES = 32 };

// The checkpoint's state.
typedef struct {
  NameIndex globals;
  Extent *extent; // of the plain values
  uint64_t start;
  size_t n_pickles;
} Loaded;

TorchFile torch_file(Checkpoint *checkpoint, Extent *range) {
  return (TorchFile){.checkpoint = checkpoint,
                     .range = range,
                     .scratch = {.limit = MAX_PARSED_BYTES},
                     .storage_folder = TEXT("")};
}

void torch_file_free(TorchFile *torch) {
  arena_free(&torch->scratch);
  buffer_free(&torch->key);
}

static Loaded *loaded_of(Checkpoint *checkpoint, Error *error) {
  if (!checkpoint->state) checkpoint->state = NEW(&checkpoint->arena, Loaded, 1, error);
  return checkpoint->state;
}

bool torch_remember_values(TorchFile *torch, Extent *extent, uint64_t start, size_t count,
                           Error *error) {
  Loaded *loaded = loaded_of(torch->checkpoint, error);
  if (loaded && !loaded->extent) *loaded = (Loaded){loaded->globals, extent, start, count};
  return loaded != NULL;
}

// The first pickle is one integer: in decimal up to protocol 1, and after that in binary, behind
// the protocol's number and perhaps a frame.
bool torch_has_legacy_magic(Text head) {
  enum { LONGEST_BINARY_BYTES = 24 };
  if (text_starts(head, "L119547037146038801333356")) return true;
  Text start = text_head(head, min_u64(head.size, LONGEST_BINARY_BYTES));
  return text_starts(start, "\x80") &&
         text_contains(start, "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19");
}

// In the file itself each storage is an extent, so those that arrived can be read if it is cut.
static bool use_own_extent(TorchFile *torch, InlineStorage *placed, Error *error) {
  if (!range_confines(torch->range, placed->offset, placed->size, error)) {
    placed->fault = FAULT_TRUNCATED;
    placed->problem = "truncated: its storage ends after the checkpoint does";
  }
  Extent part = range_part(torch->range, placed->offset, placed->size);
  placed->extent = checkpoint_add_extent(torch->checkpoint, part, error);
  placed->offset = 0;
  return placed->extent != NULL;
}

// Describes the storage that is next in the stream, and moves past it, perhaps beyond the end.
static InlineStorage *take_storage(TorchFile *torch, Stream *stream, const TorchStorage *storage,
                                   Error *error) {
  uint64_t count = storage->elements;
  bool has_count = range_fits(stream->at, sizeof count, stream->end);
  if (has_count && !extent_peek(stream->extent, stream->at, sizeof count, &count, error))
    return NULL;
  InlineStorage placed = {.extent = stream->extent,
                          .offset = add_capped(stream->at, sizeof count),
                          .size = multiply_capped(storage->elements, storage->element_size)};
  stream->at = add_capped(placed.offset, placed.size);
  if (torch->nesting == 0) {
    if (!use_own_extent(torch, &placed, error)) return NULL;
  } else if (stream->at > stream->end) {
    placed.fault = FAULT_MALFORMED;
    placed.problem = "its storage ends after the bytes that hold it";
  }
  if (count != storage->elements) {
    placed.fault = FAULT_MALFORMED;
    placed.problem = "its storage's size is not the one that the pickle gives";
  }
  return arena_copy(&torch->scratch, &placed, sizeof placed, error);
}

// `keys` gives the order of the storages in the stream, and `ids` describes them.
static bool place_storages(TorchFile *torch, Stream *stream, const PickledList *ids,
                           const Pickled *keys, Error *error) {
  NameIndex by_key = {0};
  if (!name_index_reserve(&by_key, &torch->scratch, ids->count, error)) return false;
  TorchStorage storage;
  for (size_t i = 0; i < ids->count; i++) {
    if (!torch_read_storage(ids->items[i], &storage)) continue;
    if (!name_index_add(&by_key, &torch->scratch, storage.key, i, error)) return false;
  }
  for (size_t i = 0; pickled_item(keys, i); i++) {
    Text key = pickled_text(pickled_item(keys, i));
    const NameEntry *entry = key.data ? name_index_find(&by_key, key) : NULL;
    if (!entry) return malformed(error, "it lists a storage that its pickle doesn't use");
    torch_read_storage(ids->items[entry->value], &storage); // as it did above
    if (storage.placed) return malformed(error, "it lists a storage twice");
    const InlineStorage *placed = take_storage(torch, stream, &storage, error);
    if (!placed) return false;
    for (; entry; entry = name_index_next(&by_key, entry))
      ids->items[entry->value]->target = placed;
  }
  return true;
}

static bool load_legacy(TorchFile *torch, Stream *stream, Pickled **object, Error *error) {
  Pickle pickles[N_LEGACY_PICKLES];
  for (int i = 0; i < N_LEGACY_PICKLES; i++) {
    bool has_values = i == LEGACY_OBJECT && torch->nesting == 0;
    if (has_values && !torch_remember_values(torch, stream->extent, stream->at, 1, error))
      return false;
    if (!torch_load_pickle(torch, stream, &pickles[i], error)) return false;
  }
  *object = pickles[LEGACY_OBJECT].root;
  const PickledList *ids = &pickles[LEGACY_OBJECT].persistent;
  return place_storages(torch, stream, ids, pickles[LEGACY_KEYS].root, error);
}

bool torch_load_legacy(TorchFile *torch, Pickled **object, Error *error) {
  Stream stream;
  stream_init(&stream, torch->range, 0, torch->range->size);
  return load_legacy(torch, &stream, object, error);
}

static bool loads_torch_file(const Pickled *call) {
  return text_is(pickled_maker(call), "torch.storage._load_from_bytes");
}

static bool loads_pickle(const Pickled *call) {
  static const char *const loaders[] = {"pickle.loads", "_pickle.loads", "cPickle.loads", NULL};
  return text_is_any(pickled_maker(call), loaders);
}

static bool load_result(TorchFile *torch, const Pickled *call, Span span, Pickled **result,
                        Error *error) {
  Stream stream;
  stream_init(&stream, span.extent, span.offset, span.offset + span.size);
  if (loads_pickle(call)) {
    Pickle pickle;
    if (!torch_load_pickle(torch, &stream, &pickle, error)) return false;
    *result = pickle.root;
    return true;
  }
  char head[LEGACY_MAGIC_BYTES];
  size_t size = min_u64(span.size, sizeof head);
  if (!extent_peek(span.extent, span.offset, size, head, error)) return false;
  if (torch_has_legacy_magic((Text){head, size})) return load_legacy(torch, &stream, result, error);
  return fail(error, FAULT_UNSUPPORTED,
              "its pickle passes torch.storage._load_from_bytes something other than a storage");
}

// Puts what the call would return in its place.
static bool load_nested(TorchFile *torch, Pickled *call, const PickledString *bytes, Error *error) {
  if (torch->nesting == MAX_PICKLES_IN_PICKLES)
    return fail(error, FAULT_LIMIT, "it has pickles within pickles deeper than the limit of %d",
                MAX_PICKLES_IN_PICKLES);
  Span span;
  if (!torch_locate_bytes(torch, bytes, UNKNOWN_SIZE, &span, error)) return false;
  Pickled *result;
  torch->nesting++;
  bool ok = load_result(torch, call, span, &result, error);
  torch->nesting--;
  bool was_added_to = call->state || call->items.count;
  if (ok && !was_added_to) *call = *result;
  return ok;
}

// No pickler loads the same bytes twice, so they can't be more than the pickle has.
static bool load_all_nested(TorchFile *torch, const Pickle *pickle, uint64_t bytes_left,
                            Error *error) {
  for (size_t i = 0; i < pickle->calls_on_bytes.count; i++) {
    Pickled *call = pickle->calls_on_bytes.items[i];
    if (!loads_torch_file(call) && !loads_pickle(call)) continue;
    const PickledString *bytes = pickled_bytes(pickled_item(call->arguments, 0));
    if (!bytes || bytes->text.size > bytes_left)
      return malformed(error, "its pickle loads the same bytes more than once");
    bytes_left -= bytes->text.size;
    if (!load_nested(torch, call, bytes, error)) return false;
  }
  return true;
}

// joblib puts the bytes of arrays between the opcodes, or in other files.
static bool is_from_joblib(const Pickle *pickle) {
  for (size_t i = 0; i < pickle->globals.entries.count; i++) {
    Text name = pickle->globals.entries.items[i].name;
    if (text_contains(name, "joblib.numpy_pickle") && text_ends(name, "ArrayWrapper")) return true;
  }
  return false;
}

bool torch_load_pickle(TorchFile *torch, Stream *stream, Pickle *pickle, Error *error) {
  Checkpoint *checkpoint = torch->checkpoint;
  Loaded *loaded = loaded_of(checkpoint, error);
  if (!loaded) return false;
  uint64_t start = stream->at;
  bool is_read = pickle_read(stream, &torch->scratch, pickle, error);
  if (!is_read && error_is_fatal(error)) return false;
  if (is_from_joblib(pickle))
    return fail(error, FAULT_UNSUPPORTED,
                "it was written by joblib, whose arrays are not read; save it with pickle instead");
  // Python would import these before it met any damage.
  if (!globals_add(&loaded->globals, &checkpoint->arena, &pickle->globals, error)) return false;
  return is_read && load_all_nested(torch, pickle, stream->at - start, error);
}

const NameIndex *torch_globals(const Checkpoint *checkpoint) {
  const Loaded *loaded = checkpoint->state;
  return &loaded->globals;
}

// Several pickles are shown as a list.
static Pickled *read_values(const Loaded *loaded, Arena *arena, Error *error) {
  Pickled *list = NEW(arena, Pickled, 1, error);
  if (!list) return NULL;
  list->kind = PICKLE_LIST;
  Stream stream;
  stream_init(&stream, loaded->extent, loaded->start, loaded->extent->size);
  for (size_t i = 0; i < loaded->n_pickles; i++) {
    Pickle pickle;
    if (!pickle_read(&stream, arena, &pickle, error)) return NULL;
    if (loaded->n_pickles == 1) return pickle.root;
    if (!APPEND(arena, list->items, pickle.root, error)) return NULL;
  }
  return list;
}

// Shards hold nothing but tensors, so the values of the first speak for all.
bool torch_add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const Loaded *loaded = checkpoint->state;
  if (!loaded || !loaded->extent) return true;
  Arena scratch = {.limit = MAX_PARSED_BYTES};
  Pickled *values = read_values(loaded, &scratch, error);
  bool ok = values && torch_put_plain_values(values, object, error);
  arena_free(&scratch);
  return ok && globals_put(&loaded->globals, object, error);
}
