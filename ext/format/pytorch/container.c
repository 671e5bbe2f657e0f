// The two kinds of file that torch.save has written.
//
//   zip:    NAME/data.pkl, and NAME/data/KEY for each storage; TorchScript adds constants alike
//   legacy: five pickles (magic, version, system, the object, the storages' keys), and then for
//           each storage a u64 count of elements and its bytes
#include "format/pytorch/pytorch.h"

// Where a file's main pickle is. An index opens several files into one checkpoint.
typedef struct {
  Extent *extent;
  uint64_t start;
} PicklePlace;
typedef LIST(PicklePlace) PicklePlaces;

static bool remember_pickle(Checkpoint *checkpoint, Extent *extent, uint64_t start, Error *error) {
  if (!checkpoint->state && !(checkpoint->state = NEW(&checkpoint->arena, PicklePlaces, 1, error)))
    return false;
  return APPEND(&checkpoint->arena, *(PicklePlaces *)checkpoint->state,
                ((PicklePlace){extent, start}), error);
}

static bool load_pickle(PicklePlace place, Arena *arena, Pickle *pickle, Error *error) {
  Stream stream;
  stream_init(&stream, place.extent, place.start, place.extent->size);
  bool ok = pickle_read(&stream, arena, pickle, error) ? extent_verify(place.extent, error)
                                                       : extent_explain(place.extent, error);
  extent_release(place.extent);
  return ok;
}

static bool find_member(TorchFile *torch, Text folder, const char *name, Extent **extent,
                        Error *error) {
  const char *path = path_with(&torch->scratch, folder, name, error);
  const ZipMember *member = path ? zip_find(&torch->storages, text_of(path)) : NULL;
  *extent = member ? zip_member_extent(member, error) : NULL;
  return path && (!member || *extent);
}

static bool add_zipped(TorchFile *torch, Extent *extent, Text folder, const char *storages,
                       Text prefix, Error *error) {
  Pickle pickle;
  torch->storage_folder = text_of(path_with(&torch->scratch, folder, storages, error));
  return torch->storage_folder.data &&
         load_pickle((PicklePlace){extent, 0}, &torch->scratch, &pickle, error) &&
         torch_add_tensors(torch, pickle.root, prefix, error);
}

static bool read_byte_order(TorchFile *torch, Extent *extent, Error *error) {
  char order[8] = {0};
  if (!extent_read(extent, 0, min_u64(extent->size, sizeof order - 1), order, error) ||
      !extent_verify(extent, error))
    return false;
  torch->is_big_endian = !strcmp(order, "big");
  return torch->is_big_endian || !strcmp(order, "little") ||
         malformed(error, "its byte order is neither little nor big");
}

static bool open_zip(TorchFile *torch, Error *error) {
  ZipArchive *archive = &torch->storages;
  if (!zip_list(archive, torch->file, &torch->checkpoint->arena, error)) return false;
  Text folder = archive->members.count ? archive->members.items[0].name : TEXT("");
  folder.size = strcspn(folder.data, "/");
  // torch can be told to skip the checksums, and then writes zeros.
  bool has_checksums = false;
  for (size_t i = 0; i < archive->members.count; i++)
    has_checksums |= archive->members.items[i].extent && archive->members.items[i].extent->expected;
  for (size_t i = 0; !has_checksums && i < archive->members.count; i++)
    if (archive->members.items[i].extent)
      archive->members.items[i].extent->checksum = CHECKSUM_NONE;

  Extent *data, *constants, *order;
  if (!find_member(torch, folder, "/data.pkl", &data, error) ||
      !find_member(torch, folder, "/constants.pkl", &constants, error) ||
      !find_member(torch, folder, "/byteorder", &order, error))
    return false;
  if (!data) return decline(error, "it is a zip archive; unpack it, and name what is inside");
  return (!order || read_byte_order(torch, order, error)) &&
         remember_pickle(torch->checkpoint, data, 0, error) &&
         add_zipped(torch, data, folder, "/data/", TEXT(""), error) &&
         (!constants ||
          add_zipped(torch, constants, folder, "/constants/", TEXT("CONSTANTS.c"), error));
}

// The pickle gives each storage's size, so those that arrived can be read if the file is cut short.
static bool add_legacy_storage(TorchFile *torch, const TorchStorage *storage, uint64_t *offset,
                               Error *error) {
  uint64_t count = storage->elements, size = multiply_capped(count, storage->element_size);
  if (range_fits(*offset, sizeof count, torch->file->size) &&
      !file_read(torch->file, *offset, sizeof count, &count, error))
    return false;
  ZipMember member = {storage->key, .problem = "its size is not the one that the pickle gives"};
  *offset = add_capped(*offset, sizeof count);
  if (count == storage->elements &&
      !(member.extent = checkpoint_add_extent(
            torch->checkpoint, (Extent){.file = torch->file, .offset = *offset, .size = size},
            error)))
    return false;
  *offset = add_capped(*offset, size);
  ZipArchive *archive = &torch->storages;
  return name_index_add(&archive->by_name, &torch->scratch, member.name, archive->members.count,
                        error) &&
         APPEND(&torch->scratch, archive->members, member, error);
}

static bool list_legacy_storages(TorchFile *torch, const PickledList *ids, const Pickled *keys,
                                 uint64_t offset, Error *error) {
  NameIndex by_key = {0};
  TorchStorage storage;
  for (size_t i = 0; i < ids->count; i++)
    if (torch_storage(ids->items[i], &storage) &&
        !name_index_add(&by_key, &torch->scratch, storage.key, i, error))
      return false;
  for (size_t i = 0; pickled_item(keys, i); i++) {
    const Pickled *key = pickled_item(keys, i);
    const NameEntry *entry =
        key->kind == PICKLE_STRING ? name_index_find(&by_key, key->text) : NULL;
    if (!entry) return malformed(error, "it lists a storage that its pickle doesn't use");
    if (torch_storage(ids->items[entry->value], &storage) &&
        !add_legacy_storage(torch, &storage, &offset, error))
      return false;
  }
  return true;
}

static bool open_legacy(TorchFile *torch, Error *error) {
  enum { OBJECT = 3, KEYS, N_PICKLES };
  Extent *whole = checkpoint_add_extent(torch->checkpoint, whole_file(torch->file), error);
  if (!whole) return false;
  Stream stream;
  Pickle pickles[N_PICKLES];
  stream_init(&stream, whole, 0, whole->size);
  for (int i = 0; i < N_PICKLES; i++)
    if ((i == OBJECT && !remember_pickle(torch->checkpoint, whole, stream.at, error)) ||
        !pickle_read(&stream, &torch->scratch, &pickles[i], error))
      return false;
  return list_legacy_storages(torch, &pickles[OBJECT].persistent_ids, pickles[KEYS].root, stream.at,
                              error) &&
         torch_add_tensors(torch, pickles[OBJECT].root, TEXT(""), error);
}

static Match probe(const Probe *probe) {
  if (zip_has_magic(probe->head))
    return text_ends(zip_first_name(probe->head), "/data.pkl") ? MATCH_CERTAIN : MATCH_POSSIBLE;
  Text start = text_head(probe->head, min_u64(probe->head.size, 24));
  bool has_magic = text_starts(probe->head, "L119547037146038801333356") ||
                   (text_starts(start, "\x80") &&
                    text_contains(start, "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"));
  return has_magic ? MATCH_CERTAIN : MATCH_NO;
}

static bool open_pytorch(Checkpoint *checkpoint, Extent *whole, Error *error) {
  File *file = whole->file;
  TorchFile torch = {checkpoint, file, .scratch = {.limit = MAX_PARSED_BYTES},
                     .storage_folder = TEXT("")};
  Probe ends;
  if (!probe_file(&ends, file, error)) return false;
  if (probe(&ends) == MATCH_NO)
    return decline(error, "it is neither a zip nor a pickle that torch.save wrote");
  bool ok = zip_has_magic(ends.head) ? open_zip(&torch, error) : open_legacy(&torch, error);
  arena_free(&torch.scratch);
  return ok;
}

// Shards hold nothing but tensors, so the first speaks for all.
static bool add_metadata(Checkpoint *checkpoint, Json *object, Error *error) {
  const PicklePlaces *places = checkpoint->state;
  Arena scratch = {.limit = MAX_PARSED_BYTES};
  Pickle pickle;
  bool ok = !places || (load_pickle(places->items[0], &scratch, &pickle, error) &&
                        torch_put_plain_values(&pickle, object, error));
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
