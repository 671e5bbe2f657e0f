// A plain pickle, or several that were dumped one after another, which count as a list.
#include "container/range.h"
#include "format/pytorch/load.h"
#include "format/pytorch/walk.h"
#include "model/format.h"

// It would seem to hold no tensors, or to have lost them, when they are in other files.
static bool refuse_part_of_another(const Pickle *pickle, Error *error) {
  TorchStorage storage;
  for (size_t i = 0; i < pickle->persistent.count; i++)
    if (torch_read_storage(pickle->persistent.items[i], &storage))
      return fail(error, FAULT_UNSUPPORTED,
                  "it is the pickle from an unzipped .pt, whose values are in other files; name "
                  "the .pt itself, or zip the folder again");
  if (text_starts(pickled_maker(pickle->root), "torch.distributed.checkpoint."))
    return fail(error, FAULT_UNSUPPORTED,
                "it is the index of a PyTorch distributed checkpoint, whose values are in other "
                "files; name its folder, in which it must be called .metadata");
  return true;
}

static bool add_pickle(TorchFile *torch, Stream *stream, Pickled *list, Error *error) {
  Pickle pickle;
  if (!torch_load_pickle(torch, stream, &pickle, error)) return false;
  return refuse_part_of_another(&pickle, error) &&
         APPEND(&torch->scratch, list->items, pickle.root, error);
}

// Bytes that neither start like a pickle nor parse as one are only a flaw.
static bool add_later_pickle(TorchFile *torch, Stream *stream, Pickled *list, Error *error) {
  char head[PICKLE_MAGIC_BYTES];
  uint64_t left = stream_left(stream);
  size_t size = min_u64(left, sizeof head);
  if (!extent_peek(stream->extent, stream->at, size, head, error)) return false;
  if (add_pickle(torch, stream, list, error)) return true;
  bool is_unparsed = error->fault == FAULT_MALFORMED || error->fault == FAULT_TRUNCATED;
  if (!is_unparsed || pickle_has_magic((Text){head, size})) return false;
  stream->at = stream->end;
  error_set(error, FAULT_TRAILING_BYTES, "the %" PRIu64 " bytes at its end belong to no pickle",
            left);
  return checkpoint_defer(torch->checkpoint, (Text){0}, false, error);
}

static bool list_pickles(TorchFile *torch, Error *error) {
  Stream stream;
  stream_init(&stream, torch->range, 0, torch->range->size);
  Pickled list = {.kind = PICKLE_LIST, .items = {0}};
  if (!add_pickle(torch, &stream, &list, error)) return false;
  while (stream_left(&stream))
    if (!add_later_pickle(torch, &stream, &list, error)) return false;
  if (!torch_remember_values(torch, torch->range, 0, list.items.count, error)) return false;
  Pickled *root = list.items.count == 1 ? list.items.items[0] : &list;
  return torch_add_tensors(torch, root, TEXT(""), error);
}

// zlib at any level, LZMA, LZ4, or the container of joblib's first versions.
static bool is_compressed_by_joblib(Text head) {
  const Text magics[] = {TEXT("\x78\x01"), TEXT("\x78\x5e"), TEXT("\x78\x9c"),
                         TEXT("\x78\xda"), TEXT("\x5d\0\0"), TEXT("\x04\x22\x4d\x18"),
                         TEXT("ZF0x")};
  for (size_t i = 0; i < COUNT(magics); i++)
    if (text_equal(text_head(head, min_u64(head.size, magics[i].size)), magics[i])) return true;
  return false;
}

static const char *const suffixes[] = {".pkl", ".pickle", ".pdparams", ".joblib", NULL};

static bool open_pickle(Checkpoint *checkpoint, Extent *range, Error *error) {
  RangeHead head;
  if (!range_accept(range, error) || !range_read_head(range, &head, error)) return false;
  if (is_compressed_by_joblib(head.text))
    return fail(error, FAULT_UNSUPPORTED,
                "it is compressed, as by joblib: that format is not read; save it with pickle "
                "instead");
  TorchFile torch = torch_file(checkpoint, range);
  bool ok = list_pickles(&torch, error);
  torch_file_free(&torch);
  bool is_declared =
      pickle_has_magic(head.text) || text_ends_any_folded(range_path(range), suffixes);
  if (!ok && !is_declared) decline_if_unparsed(error);
  return ok;
}

// Protocols 0 and 1 have no magic number. They start with a container or a global, and end with
// STOP.
static Match probe(const Probe *probe) {
  if (pickle_has_magic(probe->head)) return MATCH_CERTAIN;
  static const char openers[] = {'(', ']', '}', 'c'};
  bool may_start = probe->head.size && memchr(openers, *probe->head.data, sizeof openers);
  return may_start && text_ends(probe->tail, ".") ? MATCH_POSSIBLE : MATCH_NO;
}

const Format pickle_format = {
    .name = "pickle",
    .suffixes = suffixes,
    .may_hold_settings = true,
    .may_hold_results = true,
    .takes_config = true,
    .probe = probe,
    .open = open_pickle,
    .add_metadata = torch_add_metadata,
};
