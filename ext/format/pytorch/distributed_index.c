// The index is made of dataclasses, each pickled with a dict of its fields:
//
//   Metadata               state_dict_metadata: {name: Tensor- or BytesStorageMetadata}
//                          storage_data: {MetadataIndex: _StorageInfo}
//                          planner_data: {name: keys}, storage_meta, version
//   TensorStorageMetadata  properties, size, chunks: [ChunkStorageMetadata]
//   ChunkStorageMetadata   offsets, sizes
//   MetadataIndex          fqn, and for a chunk its offset
//   _StorageInfo           relative_path, offset, length, transform_descriptors
#include "container/range.h"
#include "format/pytorch/distributed.h"
#include "format/pytorch/load.h"

typedef struct {
  File *file;
  uint64_t end, n_bytes; // of its records
} RankFile;

typedef struct {
  TorchFile torch;
  Distributed *state;
  NameIndex records_by_key, files_by_name;
  LIST(RankFile) files;
  uint64_t n_chunks;
  uint64_t n_filled, n_bare; // chunks with elements; those whose record has room for nothing else
} Index;

// A shared dict of any size could be searched once for each chunk.
static const Pickled *field(const Pickled *object, const char *name) {
  enum { MOST_FIELDS = 32 };
  if (!pickled_is(object, PICKLE_OBJECT) || !pickled_is(object->state, PICKLE_DICT)) return NULL;
  return object->state->items.count / 2 <= MOST_FIELDS ? pickled_get(object->state, name) : NULL;
}

static bool read_name(const Pickled *value, Text *name, Error *error) {
  *name = pickled_text(value);
  if (!name->data) return malformed(error, "its index has a name that is not text");
  if (name->size <= MAX_NAME_BYTES) return true;
  return fail(error, FAULT_LIMIT, "its index has a name longer than the limit of 64 KiB");
}

// What a record is found by. It is valid until the next call. A value has no `start`.
static bool spell_key(Index *index, Text name, const Numbers *start, Text *key, Error *error) {
  Buffer *buffer = &index->torch.key;
  buffer->size = 0;
  buffer_add_byte(buffer, start ? start->count + 1 : 0);
  if (start) buffer_add(buffer, start->items, (size_t)start->count * sizeof *start->items);
  buffer_add_text(buffer, name);
  *key = buffer_text(buffer);
  return buffer_ok(buffer, error);
}

static RankFile *find_file(Index *index, Text name, Error *error) {
  const NameEntry *known = name_index_find(&index->files_by_name, name);
  if (known) return &index->files.items[known->value];
  if (!path_stays_inside(name)) {
    error_set(error, FAULT_MALFORMED, "its index names the file '%s', which is outside its folder",
              shown(name).text);
    return NULL;
  }
  size_t place = index->files.count;
  if (place == MAX_SHARDS) {
    error_set(error, FAULT_LIMIT, "its index names more files than the limit of %d", MAX_SHARDS);
    return NULL;
  }
  Arena *scratch = &index->torch.scratch;
  const char *path = path_join(scratch, path_folder(range_path(index->torch.range)), name, error);
  if (!path) return NULL;
  RankFile added = {.file = checkpoint_add_file(index->torch.checkpoint, path, error)};
  if (!added.file || !APPEND(scratch, index->files, added, error)) return NULL;
  if (!name_index_add(&index->files_by_name, scratch, name, place, error)) return NULL;
  return &index->files.items[place];
}

static bool read_record(Index *index, const Pickled *info, Record *record, Error *error) {
  const Pickled *transform = pickled_item(field(info, "transform_descriptors"), 0);
  if (transform)
    return fail(error, FAULT_UNSUPPORTED,
                "its files were written through the extension '%s', which is not read; save it "
                "without _extensions",
                shown(pickled_text(transform)).text);
  uint64_t offset, size;
  if (!pickled_count(field(info, "offset"), &offset) ||
      !pickled_count(field(info, "length"), &size))
    return malformed(error, "its index has a record with no offset or no length");
  Text file_name;
  if (!read_name(field(info, "relative_path"), &file_name, error)) return false;
  RankFile *rank = find_file(index, file_name, error);
  if (!rank) return false;
  rank->end = max_u64(rank->end, offset + size);
  rank->n_bytes = add_capped(rank->n_bytes, size);
  record->owner = index->state;
  record->range = (Extent){.file = rank->file, .offset = offset, .size = size};
  return true;
}

static bool index_record(Index *index, const Pickled *id, size_t place, Error *error) {
  Text name, key;
  if (!read_name(field(id, "fqn"), &name, error)) return false;
  const Pickled *offset = field(id, "offset");
  bool is_chunk = offset && offset->kind != PICKLE_NONE;
  Numbers start;
  if (is_chunk && !torch_read_numbers(offset, &start, error)) return false;
  if (!spell_key(index, name, is_chunk ? &start : NULL, &key, error)) return false;
  if (name_index_find(&index->records_by_key, key))
    return malformed(error, "its index has two records for one part of '%s'", shown(name).text);
  Arena *scratch = &index->torch.scratch;
  return arena_text(scratch, key, &key, error) &&
         name_index_add(&index->records_by_key, scratch, key, place, error);
}

static bool read_records(Index *index, const Pickled *storage, Error *error) {
  Checkpoint *checkpoint = index->torch.checkpoint;
  Distributed *state = index->state;
  state->n_records = storage->items.count / 2;
  // With room for Lightning's.
  state->records = NEW(&checkpoint->arena, Record, state->n_records + 1, error);
  if (!state->records) return false;
  if (!name_index_reserve(&index->records_by_key, &index->torch.scratch, state->n_records, error))
    return false;
  for (size_t i = 0; i < state->n_records; i++) {
    if (!workers_proceed(checkpoint->workers, error)) return false;
    if (!read_record(index, storage->items.items[2 * i + 1], &state->records[i], error))
      return false;
    if (!index_record(index, storage->items.items[2 * i], i, error)) return false;
  }
  return true;
}

// `*record` is NULL if there is none.
static bool find_record(Index *index, Text name, const Numbers *start, Record **record,
                        Error *error) {
  Text key;
  if (!spell_key(index, name, start, &key, error)) return false;
  const NameEntry *entry = name_index_find(&index->records_by_key, key);
  *record = entry ? &index->state->records[entry->value] : NULL;
  return true;
}

// torch counts float4s in pairs along the last axis, and we count each.
static void split_pairs(const Dtype *dtype, Numbers *numbers) {
  if (dtype != DTYPE(FLOAT4_E2M1FN) || numbers->count == 0) return;
  int64_t *last = &numbers->items[numbers->count - 1];
  *last = min_i64(*last, INT64_MAX / 2) * 2;
}

static bool place_region(Tensor *tensor, Numbers *start, Numbers *dims, Region *region,
                         Error *error) {
  split_pairs(tensor->dtype, start);
  split_pairs(tensor->dtype, dims);
  Shape shape = tensor->shape;
  if (start->count != shape.rank || dims->count != shape.rank)
    return malformed(error, "it has a chunk of another rank than its own");
  bool is_empty = false, is_inside = true;
  for (int axis = 0; axis < shape.rank; axis++) {
    int64_t size = dims->items[axis];
    is_empty |= size == 0;
    is_inside &= start->items[axis] <= shape.dims[axis] - size;
    if (size == shape.dims[axis]) region->whole_axes |= (uint64_t)1 << axis;
  }
  uint64_t elements;
  if (!shape_count(numbers_shape(dims), &elements, error)) return false;
  // A rank that has none of a tensor may put its chunk past the end.
  if (!is_inside && !is_empty)
    return fail(error, FAULT_COVERAGE, "its slice of shape %s at %s lies outside it",
                shape_shown(numbers_shape(dims)).text, shape_shown(numbers_shape(start)).text);
  size_t size = (size_t)shape.rank * sizeof(int64_t);
  region->start = arena_copy(&tensor->owner->arena, start->items, size, error);
  if (!region->start) return false;
  region->dims = arena_copy(&tensor->owner->arena, dims->items, size, error);
  return region->dims != NULL;
}

static bool read_chunk(Index *index, Tensor *tensor, const Pickled *chunk, Piece *piece,
                       Error *error) {
  Numbers start, dims;
  if (!torch_read_numbers(field(chunk, "offsets"), &start, error)) return false;
  if (!torch_read_numbers(field(chunk, "sizes"), &dims, error)) return false;
  Numbers recorded_start = start;
  if (!place_region(tensor, &start, &dims, &piece->region, error)) return false;
  uint64_t elements = shape_elements(numbers_shape(&dims));
  Record *record;
  if (!find_record(index, tensor->name, &recorded_start, &record, error)) return false;
  // An empty chunk may start where a full one does, so it leaves the record, which it doesn't need.
  if (elements == 0) {
    Extent nothing = range_part(record ? &record->range : index->torch.range, 0, 0);
    piece->extent = checkpoint_add_extent(tensor->owner, nothing, error);
    return piece->extent != NULL;
  }
  if (!record || record->is_taken)
    return fail(error, FAULT_COVERAGE, "its slice at %s overlaps another, or is stored nowhere",
                shape_shown(numbers_shape(&start)).text);
  record->is_taken = true;
  piece->extent = checkpoint_add_extent(tensor->owner, record->range, error);
  piece->size = dtype_bytes(tensor->dtype, elements);
  piece->locate = distributed_locate_chunk;
  piece->locator = record;
  piece->has_rough_offset = piece->has_late_crc = true;
  index->n_filled++;
  if (record->range.size == piece->size) index->n_bare++;
  return piece->extent != NULL;
}

static bool read_chunks(Index *index, Tensor *tensor, const Pickled *chunks, Error *error) {
  if (!pickled_is(chunks, PICKLE_LIST)) return malformed(error, "it has no list of chunks");
  tensor->pieces = NEW(&tensor->owner->arena, Piece, chunks->items.count, error);
  if (!tensor->pieces) return false;
  for (size_t i = 0; i < chunks->items.count; i++)
    if (!read_chunk(index, tensor, chunks->items.items[i], &tensor->pieces[i], error)) return false;
  tensor->n_pieces = (uint32_t)chunks->items.count;
  return true;
}

static const Dtype *read_dtype(Index *index, const Pickled *properties, int rank, Error *error) {
  const Pickled *state = pickled_is(properties, PICKLE_OBJECT) ? properties->state : NULL;
  Text name = pickled_last_word(pickled_item(state, 0));
  if (text_is(name, "float4_e2m1fn_x2") && rank > 0) return DTYPE(FLOAT4_E2M1FN);
  if (name.size) return torch_dtype(&index->torch, name, error);
  error_set(error, FAULT_MALFORMED, "it has no dtype");
  return NULL;
}

static bool add_tensor(Index *index, Text name, const Pickled *entry, Error *error) {
  const Pickled *chunks = field(entry, "chunks");
  if (pickled_is(chunks, PICKLE_LIST)) index->n_chunks += chunks->items.count;
  if (index->n_chunks > MAX_DISTRIBUTED_CHUNKS)
    return fail(error, FAULT_LIMIT, "its index has more chunks than the limit of %d",
                MAX_DISTRIBUTED_CHUNKS);
  Numbers dims;
  if (!torch_read_numbers(field(entry, "size"), &dims, error)) return false;
  const Dtype *dtype = read_dtype(index, field(entry, "properties"), dims.count, error);
  if (!dtype) return false;
  split_pairs(dtype, &dims);
  Tensor *tensor =
      checkpoint_add_tensor(index->torch.checkpoint, name, dtype, numbers_shape(&dims), error);
  if (!tensor) return false;
  return read_chunks(index, tensor, chunks, error) || tensor_lose_pieces(tensor, error);
}

static bool name_value(Index *index, Text name, Error *error) {
  Record *record;
  if (!find_record(index, name, NULL, &record, error)) return false;
  if (!record || record->is_taken)
    return malformed(error, "it is in the index twice, or is stored nowhere");
  record->is_taken = true;
  return arena_text(&index->torch.checkpoint->arena, name, &record->value_name, error);
}

static bool add_entries(Index *index, const Pickled *entries, Error *error) {
  Checkpoint *checkpoint = index->torch.checkpoint;
  for (size_t i = 0; i < entries->items.count; i += 2) {
    Text name;
    if (!workers_proceed(checkpoint->workers, error)) return false;
    if (!read_name(entries->items.items[i], &name, error)) return false;
    const Pickled *entry = entries->items.items[i + 1];
    bool is_value = text_ends(pickled_maker(entry), ".BytesStorageMetadata");
    if (is_value ? name_value(index, name, error) : add_tensor(index, name, entry, error)) continue;
    error_blame(error, checkpoint->name, name);
    return false;
  }
  return true;
}

static bool add_lightning_state(Index *index, Error *error) {
  Checkpoint *checkpoint = index->torch.checkpoint;
  Text folder = path_folder(range_path(index->torch.range));
  const char *path = path_join(&index->torch.scratch, folder, TEXT(LIGHTNING_STATE), error);
  if (!path) return false;
  if (snapshot_status(checkpoint->snapshot, path).kind == PATH_ABSENT) return true;
  File *file = checkpoint_add_file(checkpoint, path, error);
  if (!file) return false;
  Distributed *state = index->state;
  state->records[state->n_records++] =
      (Record){.owner = state, .range = whole_file(file), .value_name = TEXT(LIGHTNING_STATE)};
  return true;
}

// Other values, and empty chunks.
static bool attach_other_records(const Index *index, Error *error) {
  Checkpoint *checkpoint = index->torch.checkpoint;
  for (size_t i = 0; i < index->state->n_records; i++) {
    Record *record = &index->state->records[i];
    if (record->is_taken && !record->value_name.data) continue;
    Attachment attachment = {&record->range, distributed_verify_record, record};
    if (!APPEND(&checkpoint->arena, checkpoint->attachments, attachment, error)) return false;
  }
  return true;
}

static bool check_files(const Index *index, Error *error) {
  // The index doesn't name the inner format, but only that one's records are bare values.
  if (index->n_bare > 0 && index->n_bare == index->n_filled)
    return fail(error, FAULT_UNSUPPORTED,
                "it was saved with SerializationFormat.SAFETENSORS, which is not read; save it "
                "with the default format");
  for (size_t i = 0; i < index->files.count; i++) {
    const RankFile *rank = &index->files.items[i];
    if (rank->n_bytes > rank->end)
      return malformed(error, "its index has records that overlap in %s", rank->file->path);
    if (rank->end >= rank->file->size) continue;
    Extent whole = whole_file(rank->file);
    if (!checkpoint_note_unused(index->torch.checkpoint, &whole, rank->end, whole.size, error))
      return false;
  }
  return true;
}

static bool keep_text(Arena *arena, const Pickled *value, Text *kept, Error *error) {
  Text text = pickled_text(value);
  return !text.data || arena_text(arena, text, kept, error);
}

static bool keep_state(Index *index, const Pickled *root, Error *error) {
  Checkpoint *checkpoint = index->torch.checkpoint;
  Distributed *state = NEW(&checkpoint->arena, Distributed, 1, error);
  if (!state) return false;
  state->checkpoint = checkpoint;
  state->globals = *torch_globals(checkpoint);
  index->state = state;
  const Pickled *save_id = field(field(root, "storage_meta"), "save_id");
  return keep_text(&checkpoint->arena, field(root, "version"), &state->version, error) &&
         keep_text(&checkpoint->arena, save_id, &state->save_id, error);
}

static bool read_index(Index *index, Error *error) {
  TorchFile *torch = &index->torch;
  Stream stream;
  stream_init(&stream, torch->range, 0, torch->range->size);
  Pickle pickle;
  if (!torch_load_pickle(torch, &stream, &pickle, error))
    return fail_within(error, "%s", file_label(torch->range->file));
  const Pickled *entries = field(pickle.root, "state_dict_metadata");
  const Pickled *storage = field(pickle.root, "storage_data");
  if (!pickled_is(entries, PICKLE_DICT) || !pickled_is(storage, PICKLE_DICT))
    return malformed(error, "its " DISTRIBUTED_INDEX " is no index of tensors in files");

  size_t first = torch->checkpoint->tensors.count;
  if (!keep_state(index, pickle.root, error) || !read_records(index, storage, error)) return false;
  if (!add_entries(index, entries, error) || !check_files(index, error)) return false;
  if (!add_lightning_state(index, error) || !attach_other_records(index, error)) return false;
  if (first == 0) torch->checkpoint->n_shards = index->files.count;
  return distributed_assign_roles(torch, first, entries, field(pickle.root, "planner_data"), error);
}

bool distributed_read_index(Checkpoint *checkpoint, Extent *whole, Error *error) {
  if (!range_path(whole).data)
    return fail(error, FAULT_UNSUPPORTED,
                "it is an index, whose values are in the files beside it");
  RangeHead head;
  if (!range_read_head(whole, &head, error)) return false;
  Index index = {.torch = torch_file(checkpoint, whole)};
  // It describes a chunk of each tensor for each rank, so it is far larger than other pickles.
  index.torch.scratch.limit = MAX_LISTING_BYTES;
  bool ok = read_index(&index, error);
  torch_file_free(&index.torch);
  // Loading the pickle has left a state of its own there.
  checkpoint->state = ok ? index.state : NULL;
  return ok;
}
