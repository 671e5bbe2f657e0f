#include "format/foreign.h"

#define UNPACK "; unpack it, and name what is inside"

typedef struct {
  size_t offset;
  Text magic;
  const char *description;
} Signature;

static const Signature models[] = {
    {0, {"lmgg", 4}, "a GGML file from before GGUF: that format is not read"},
    {0, {"tjgg", 4}, "a GGML file from before GGUF: that format is not read"},
};

static const Signature others[] = {
    {0, {"\x1f\x8b", 2}, "a gzip archive" UNPACK},
    {0, {"BZh", 3}, "a bzip2 archive" UNPACK},
    {1, {"7zXZ", 4}, "an xz archive" UNPACK},
    {0, {"\x28\xb5\x2f\xfd", 4}, "a zstd archive" UNPACK},
    {0, {"7z\xbc\xaf", 4}, "a 7-Zip archive" UNPACK},
    {0, {"Rar!", 4}, "a RAR archive" UNPACK},
    {257, {"ustar", 5}, "a tar archive" UNPACK},
    {0, {"PK\3\4", 4}, "a zip archive" UNPACK},
    {0, {"PK\5\6", 4}, "an empty zip archive, with nothing to unpack"},
    {0, {"SQLite format 3", 15}, "an SQLite database"},
};

static const char *find_description(Text head, const Signature *signatures, size_t count) {
  for (size_t i = 0; i < count; i++) {
    Text magic = signatures[i].magic;
    if (range_fits(signatures[i].offset, magic.size, head.size) &&
        text_equal((Text){head.data + signatures[i].offset, magic.size}, magic))
      return signatures[i].description;
  }
  return NULL;
}

static const char *describe_model(Text head) {
  return find_description(head, models, COUNT(models));
}

bool is_foreign_model(const Probe *probe) { return describe_model(probe->head); }

bool refuse_foreign(const Probe *probe, Error *error) {
  const char *description = describe_model(probe->head);
  if (!description) description = find_description(probe->head, others, COUNT(others));
  return !description || fail(error, FAULT_UNSUPPORTED, "it is %s", description);
}

bool is_foreign_name(Text path) {
  static const char *const suffixes[] = {
      ".nemo", ".pte", ".mlmodel", ".ggml", ".ort", ".caffemodel", ".ot", NULL,
  };
  return text_ends_any_folded(path, suffixes);
}
