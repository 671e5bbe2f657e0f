// The two kinds of file that torch.save has written.
//
//   zip:    NAME/data.pkl, and NAME/data/KEY for each storage; TorchScript adds constants alike
//   legacy: five pickles (magic, version, system, the object, the storages' keys), and then for
//           each storage a u64 count of elements and its bytes
#include "container/range.h"
#include "format/pytorch/plain.h"
#include "format/pytorch/walk.h"
#include "model/format.h"

enum { LEGACY_OBJECT = 3, LEGACY_KEYS, N_LEGACY_PICKLES };

typedef struct {
  Extent *extent;
  uint64_t start;
} PicklePlace;

// The checkpoint's state is where its metadata is. An index opens several files into one
// checkpoint, but shards hold nothing but tensors, so the first speaks for all.
static bool remember_pickle(Checkpoint *checkpoint, PicklePlace place, Error *error) {
  if (!checkpoint->state)
    checkpoint->state = arena_copy(&checkpoint->arena, &place, sizeof place, error);
  return checkpoint->state != NULL;
}

static bool load_pickle(PicklePlace place, Arena *arena, Pickle *pickle, Error *error) {
  Stream stream;
  stream_init(&stream, place.extent, place.start, place.extent->size);
  bool ok = pickle_read(&stream, arena, pickle, error);
  ok = ok ? extent_verify(place.extent, error) : extent_explain(place.extent, error);
  extent_release(place.extent);
  return ok;
}

// `*extent` is NULL if there is no such member.
static bool find_member(TorchFile *torch, Text folder, const char *name, Extent **extent,
                        Error *error) {
  const char *path = path_with(&torch->scratch, folder, name, error);
  if (!path) return false;
  ZipMember *member = zip_find(&torch->storages, text_of(path));
  *extent = member ? &member->extent : NULL;
  return !member || zip_locate(member, error);
}

static bool add_zipped(TorchFile *torch, Extent *extent, Text folder, const char *storages,
                       Text prefix, Error *error) {
  torch->storage_folder = text_of(path_with(&torch->scratch, folder, storages, error));
  if (!torch->storage_folder.data) return false;
  Pickle pickle;
  return load_pickle((PicklePlace){extent, 0}, &torch->scratch, &pickle, error) &&
         torch_add_tensors(torch, pickle.root, prefix, error);
}

static bool read_byte_order(TorchFile *torch, Extent *extent, Error *error) {
  char order[8] = {0};
  if (!extent_read(extent, 0, min_u64(extent->size, sizeof order - 1), order, error)) return false;
  if (!extent_verify(extent, error)) return false;
  torch->is_big_endian = strcmp(order, "big") == 0;
  if (torch->is_big_endian || strcmp(order, "little") == 0) return true;
  return malformed(error, "its byte order is neither little nor big");
}

// torch can be told to skip the checksums, and then writes zeros for all of them.
static void drop_skipped_checksums(ZipArchive *archive) {
  for (size_t i = 0; i < archive->n_members; i++)
    if (!archive->members[i].problem && archive->members[i].extent.expected) return;
  for (size_t i = 0; i < archive->n_members; i++)
    archive->members[i].extent.checksum = CHECKSUM_NONE;
}

static bool open_zip(TorchFile *torch, Error *error) {
  ZipArchive *archive = &torch->storages;
  if (!zip_list(archive, torch->range, &torch->checkpoint->arena, error)) return false;
  drop_skipped_checksums(archive);
  Text folder = archive->n_members ? archive->members[0].name : TEXT("");
  folder.size = strcspn(folder.data, "/");

  Extent *data, *constants, *order;
  if (!find_member(torch, folder, "/data.pkl", &data, error)) return false;
  if (!find_member(torch, folder, "/constants.pkl", &constants, error)) return false;
  if (!find_member(torch, folder, "/byteorder", &order, error)) return false;
  if (!data) return decline(error, "it is a zip archive; unpack it, and name what is inside");
  if (order && !read_byte_order(torch, order, error)) return false;
  if (!remember_pickle(torch->checkpoint, (PicklePlace){data, 0}, error)) return false;
  if (!add_zipped(torch, data, folder, "/data/", TEXT(""), error)) return false;
  if (!constants) return true;
  return add_zipped(torch, constants, folder, "/constants/", TEXT("CONSTANTS.c"), error);
}

// Adds the storage that is at `*offset`, and moves past it. The pickle gives each storage's size,
// so those that arrived can be read if the file is cut short.
static bool add_legacy_storage(TorchFile *torch, const TorchStorage *storage, uint64_t *offset,
                               Error *error) {
  uint64_t count = storage->elements;
  bool has_count = range_fits(*offset, sizeof count, torch->range->size);
  if (has_count && !range_read(torch->range, *offset, sizeof count, &count, error)) return false;
  uint64_t start = add_capped(*offset, sizeof count);
  uint64_t size = multiply_capped(storage->elements, storage->element_size);
  *offset = add_capped(start, size);

  ZipArchive *archive = &torch->storages;
  size_t index = archive->n_members++;
  ZipMember *member = &archive->members[index];
  // The key is borrowed from the pickle: a member that needs no locating is not named later.
  *member = (ZipMember){.name = storage->key, .extent = range_part(torch->range, start, size)};
  if (count != storage->elements) {
    member->fault = FAULT_MALFORMED;
    member->problem = "its size is not the one that the pickle gives";
  } else if (!range_confines(torch->range, start, size, error)) {
    member->fault = FAULT_TRUNCATED;
    member->problem = "truncated: it ends after the checkpoint does";
  }
  return name_index_add(&archive->by_name, &torch->scratch, member->name, index, error);
}

// `keys` gives the order of the storages in the file, and `ids` describes them.
static bool list_legacy_storages(TorchFile *torch, const PickledList *ids, const Pickled *keys,
                                 uint64_t offset, Error *error) {
  NameIndex by_key = {0};
  if (!name_index_reserve(&by_key, &torch->scratch, ids->count, error)) return false;
  TorchStorage storage;
  for (size_t i = 0; i < ids->count; i++) {
    if (!torch_read_storage(ids->items[i], &storage)) continue;
    if (!name_index_add(&by_key, &torch->scratch, storage.key, i, error)) return false;
  }
  size_t n_keys = keys->kind == PICKLE_LIST ? keys->items.count : 0;
  torch->storages.members = NEW(&torch->checkpoint->arena, ZipMember, n_keys, error);
  if (!torch->storages.members) return false;
  for (size_t i = 0; i < n_keys; i++) {
    Text key = pickled_text(keys->items.items[i]);
    const NameEntry *entry = key.data ? name_index_find(&by_key, key) : NULL;
    if (!entry) return malformed(error, "it lists a storage that its pickle doesn't use");
    torch_read_storage(ids->items[entry->value], &storage); // as it did above
    if (!add_legacy_storage(torch, &storage, &offset, error)) return false;
  }
  return true;
}

static bool open_legacy(TorchFile *torch, Error *error) {
  Stream stream;
  stream_init(&stream, torch->range, 0, torch->range->size);
  Pickle pickles[N_LEGACY_PICKLES];
  for (int i = 0; i < N_LEGACY_PICKLES; i++) {
    PicklePlace place = {torch->range, stream.at};
    if (i == LEGACY_OBJECT && !remember_pickle(torch->checkpoint, place, error)) return false;
    if (!pickle_read(&stream, &torch->scratch, &pickles[i], error)) return false;
  }
  const Pickle *object = &pickles[LEGACY_OBJECT];
  const Pickled *keys = pickles[LEGACY_KEYS].root;
  return list_legacy_storages(torch, &object->persistent_ids, keys, stream.at, error) &&
         torch_add_tensors(torch, object->root, TEXT(""), error);
}

// The first pickle is one integer: in decimal up to protocol 1, and after that in binary, behind
// the protocol's number and perhaps a frame.
static bool has_legacy_magic(Text head) {
  enum { LONGEST_BINARY_BYTES = 24 };
  if (text_starts(head, "L119547037146038801333356")) return true;
  Text start = text_head(head, min_u64(head.size, LONGEST_BINARY_BYTES));
  return text_starts(start, "\x80") &&
         text_contains(start, "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19");
}

static Match probe(const Probe *probe) {
  if (!zip_has_magic(probe->head)) return has_legacy_magic(probe->head) ? MATCH_CERTAIN : MATCH_NO;
  Text first = zip_first_name(probe->head);
  if (text_ends(first, "/data.pkl")) return MATCH_CERTAIN;
  // This spares an .npz a second listing. TorchScript's extra files, which come first, may have
  // any name.
  bool is_array = text_ends(first, ".npy") && !text_contains(first, "/extra/");
  return is_array ? MATCH_NO : MATCH_POSSIBLE;
}

static bool open_pytorch(Checkpoint *checkpoint, Extent *range, Error *error) {
  RangeHead head;
  if (!range_accept(range, error) || !range_read_head(range, &head, error)) return false;
  bool is_zip = zip_has_magic(head.text);
  if (!is_zip && !has_legacy_magic(head.text))
    return decline(error, "it is neither a zip nor a pickle that torch.save wrote");
  TorchFile torch = {.checkpoint = checkpoint,
                     .range = range,
                     .scratch = {.limit = MAX_PARSED_BYTES},
                     .storage_folder = TEXT("")};
  bool ok = is_zip ? open_zip(&torch, error) : open_legacy(&torch, error);
  arena_free(&torch.scratch);
  buffer_free(&torch.key);
  return ok;
}

static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const PicklePlace *place = checkpoint->state;
  if (!place) return true;
  Arena scratch = {.limit = MAX_PARSED_BYTES};
  Pickle pickle;
  bool ok = load_pickle(*place, &scratch, &pickle, error) &&
            torch_put_plain_values(&pickle, object, error);
  arena_free(&scratch);
  return ok;
}

const Format pytorch_format = {
    .name = "pytorch",
    .suffixes = (const char *const[]){".pt", ".pth", ".pth.tar", "pytorch_model.bin",
                                      "adapter_model.bin", NULL},
    .framework = "pt",
    .may_hold_settings = true,
    .probe = probe,
    .open = open_pytorch,
    .add_metadata = add_metadata,
};
