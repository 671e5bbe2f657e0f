// The files that torch.save writes. A zip has NAME/data.pkl, and NAME/data/KEY for each storage;
// TorchScript adds constants alike. For the legacy format, see load.c.
#include "format/pytorch/container.h"

#include "container/range.h"
#include "format/pytorch/load.h"
#include "format/pytorch/walk.h"
#include "model/format.h"

extern const Format pickle_format;
extern const Patcher pytorch_patcher;

// `*extent` is NULL if there is no such member.
static bool find_member(TorchFile *torch, Text folder, const char *name, Extent **extent,
                        Error *error) {
  const char *path = path_with(&torch->scratch, folder, name, error);
  if (!path) return false;
  ZipMember *member = zip_find(&torch->archive, text_of(path));
  *extent = member ? &member->extent : NULL;
  return !member || zip_locate(member, error);
}

static bool add_zipped(TorchFile *torch, Extent *extent, Text folder, const char *storages,
                       Text prefix, Error *error) {
  torch->storage_folder = text_of(path_with(&torch->scratch, folder, storages, error));
  if (!torch->storage_folder.data) return false;
  Stream stream;
  stream_init(&stream, extent, 0, extent->size);
  Pickle pickle;
  bool ok = torch_load_pickle(torch, &stream, &pickle, error);
  ok = ok ? extent_verify(extent, error) : extent_explain(extent, error);
  extent_release(extent);
  return ok && torch_add_tensors(torch, pickle.root, prefix, error);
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

static bool is_filled_storage(const ZipMember *member, Text folder) {
  Text name = member->name;
  if (name.size < folder.size || member->problem || member->extent.size == 0) return false;
  return text_starts(text_from(name, folder.size), "/data/");
}

// With skip_data, torch sums every member but the storages, for which it only leaves room.
static void refuse_skipped_data(ZipArchive *archive, Text folder) {
  for (size_t i = 0; i < archive->n_members; i++) {
    const ZipMember *member = &archive->members[i];
    bool is_unsummed = member->extent.checksum != CHECKSUM_NONE && member->extent.expected == 0;
    if (is_filled_storage(member, folder) && !is_unsummed) return;
  }
  for (size_t i = 0; i < archive->n_members; i++) {
    ZipMember *member = &archive->members[i];
    if (!is_filled_storage(member, folder)) continue;
    member->fault = FAULT_UNSUPPORTED;
    member->problem = "the file was saved under torch.serialization.skip_data, which leaves room "
                      "for the values but doesn't write them";
  }
}

// For a zip with no data.pkl.
static bool refuse_other_zip(const ZipArchive *archive, Error *error) {
  static const struct {
    const char *ending, *kind;
  } marks[] = {{"/.data/extern_modules", "a torch.package archive"},
               {"/archive_format", "a .pt2 archive, from torch.export or AOTInductor"},
               {"serialized_exported_program.json", "a .pt2 archive, from torch.export"}};
  for (size_t i = 0; i < archive->n_members; i++)
    for (size_t mark = 0; mark < COUNT(marks); mark++)
      if (text_ends(archive->members[i].name, marks[mark].ending))
        return fail(error, FAULT_UNSUPPORTED,
                    "it is %s: that format is not read; load it, and save its state_dict()",
                    marks[mark].kind);
  return decline(error, "it is a zip archive; unpack it, and name what is inside");
}

static bool open_zip(TorchFile *torch, Error *error) {
  ZipArchive *archive = &torch->archive;
  if (!zip_list(archive, torch->range, &torch->checkpoint->arena, error)) return false;
  drop_skipped_checksums(archive);
  Text folder = archive->n_members ? archive->members[0].name : TEXT("");
  folder.size = strcspn(folder.data, "/");

  Extent *data, *constants, *order;
  if (!find_member(torch, folder, "/data.pkl", &data, error)) return false;
  if (!find_member(torch, folder, "/constants.pkl", &constants, error)) return false;
  if (!find_member(torch, folder, "/byteorder", &order, error)) return false;
  if (!data) return refuse_other_zip(archive, error);
  refuse_skipped_data(archive, folder);
  if (order && !read_byte_order(torch, order, error)) return false;
  if (!torch_remember_values(torch, data, 0, 1, error)) return false;
  if (!add_zipped(torch, data, folder, "/data/", TEXT(""), error)) return false;
  if (constants && !add_zipped(torch, constants, folder, "/constants/", TEXT("CONSTANTS.c"), error))
    return false;
  return APPEND(&torch->checkpoint->arena, torch->checkpoint->archives, *archive, error);
}

bool torch_open_zip(Checkpoint *checkpoint, Extent *range, Error *error) {
  TorchFile torch = torch_file(checkpoint, range);
  bool ok = open_zip(&torch, error);
  torch_file_free(&torch);
  return ok;
}

static bool open_legacy(Checkpoint *checkpoint, Extent *range, Error *error) {
  TorchFile torch = torch_file(checkpoint, range);
  Pickled *object;
  bool ok = torch_load_legacy(&torch, &object, error) &&
            torch_add_tensors(&torch, object, TEXT(""), error);
  torch_file_free(&torch);
  return ok;
}

// The first versions wrote a tar of these members. An extended header may come before the first.
static bool is_torch_tar(Text head) {
  enum { BLOCK_BYTES = 512, MAGIC_AT = 257 };
  static const char *const members[] = {"sys_info", "pickle", "tensors", "storages", NULL};
  for (size_t at = 0; at + BLOCK_BYTES <= head.size; at += BLOCK_BYTES) {
    const char *header = head.data + at;
    if (memcmp(header + MAGIC_AT, "ustar", 5) != 0) continue;
    if (text_is_any((Text){header, strnlen(header, MAGIC_AT)}, members)) return true;
  }
  return false;
}

static Match probe(const Probe *probe) {
  if (torch_has_legacy_magic(probe->head)) return MATCH_CERTAIN;
  if (!zip_has_magic(probe->head)) return is_torch_tar(probe->head) ? MATCH_CERTAIN : MATCH_NO;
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
  if (zip_has_magic(head.text)) return torch_open_zip(checkpoint, range, error);
  if (!torch_has_legacy_magic(head.text)) {
    // A shard, or a Trainer's state, is opened in this format by its name alone.
    if (pickle_has_magic(head.text)) return pickle_format.open(checkpoint, range, error);
    if (!is_torch_tar(head.text))
      return decline(error, "it is neither a zip nor a pickle that torch.save wrote");
    return fail(error, FAULT_UNSUPPORTED,
                "it is in PyTorch's old tar format, which is not read; load it, and save it again");
  }
  return open_legacy(checkpoint, range, error);
}

const Format pytorch_format = {
    .name = "pytorch",
    .suffixes = (const char *const[]){".pt", ".pth", ".pth.tar", ".pt2", "pytorch_model.bin",
                                      "adapter_model.bin", NULL},
    .framework = "pt",
    .may_hold_settings = true,
    .takes_config = true,
    .probe = probe,
    .open = open_pytorch,
    .add_metadata = torch_add_metadata,
    .patcher = &pytorch_patcher,
};
