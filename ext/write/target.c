#include "write/target.h"

#include "format/foreign.h"
#include "format/registry.h"

const char *target_path(Arena *arena, Text typed, Error *error) {
  if (text_contains(typed, "://"))
    misuse(error, "URLs are only read: write to a path on this machine, and upload that");
  else if (typed.size == 0 || memchr(typed.data, 0, typed.size))
    misuse(error, "the target must be a path on this machine");
  else if (text_ends(typed, "/"))
    misuse(error, "it is a folder; give a name in it");
  else if (text_trim(text_without_bom(typed)).size != typed.size)
    misuse(error, "the path starts or ends with a space, or an invisible character");
  else if (text_ends(typed, "\"") || text_ends(typed, "'"))
    misuse(error, "the path has quotation marks in it, as if it had been pasted with them");
  else if (text_ends_folded(typed, ".index") || text_ends_folded(typed, ".json"))
    misuse(error, "name the checkpoint by its prefix, and not by its index");
  else
    return path_clean(arena, typed, error);
  return NULL;
}

// Whether at most `edits` letters added, dropped, changed or swapped make one text the other.
static bool is_within_edits(Text a, Text b, unsigned edits) {
  while (a.size && b.size && lower_case(*a.data) == lower_case(*b.data)) {
    a = text_from(a, 1);
    b = text_from(b, 1);
  }
  if (a.size == 0 || b.size == 0) return a.size + b.size <= edits;
  if (edits == 0) return false;
  bool are_swapped = a.size > 1 && b.size > 1 && lower_case(a.data[0]) == lower_case(b.data[1]) &&
                     lower_case(a.data[1]) == lower_case(b.data[0]);
  if (are_swapped && is_within_edits(text_from(a, 2), text_from(b, 2), edits - 1)) return true;
  return is_within_edits(text_from(a, 1), b, edits - 1) ||
         is_within_edits(a, text_from(b, 1), edits - 1) ||
         is_within_edits(text_from(a, 1), text_from(b, 1), edits - 1);
}

// Any part of the name after a dot counts, so "m.npz.gz" and "m.safetensors (1)" are near misses.
static bool nearly_has_suffix(Text name, const char *suffix) {
  enum { LONG_SUFFIX = 8, SHORTEST_START = 4 };
  Text wanted = text_of(suffix + 1);
  for (const char *mark = name.data; (mark = strpbrk(mark, ".,")); mark++) {
    Text part = {mark + 1, strcspn(mark + 1, ".,")};
    if (is_within_edits(part, wanted, wanted.size >= LONG_SUFFIX ? 2 : 1)) return true;
    size_t common = min_u64(part.size, wanted.size);
    bool start_alike = text_equal_folded(text_head(part, common), text_head(wanted, common));
    if (start_alike && part.size >= SHORTEST_START) return true;
  }
  return false;
}

static bool is_for_another_format(Text path) {
  static const char *const suffixes[] = {".bin", ".pt2", ".ptt", ".pickle", ".zip",
                                         ".tar", ".gz",  ".st",  ".sft",    NULL};
  if (text_ends_any_folded(path, suffixes)) return true;
  return format_suggested_by(path) || is_foreign_name(path) ||
         nearly_has_suffix(path_base(path), ".gguf") || nearly_has_suffix(path_base(path), ".onnx");
}

// ".ckpt" suggests a format that is written with no suffix of its own.
static bool is_usual_prefix(Text path) {
  const Format *suggested = format_suggested_by(path);
  return suggested && suggested->writer && !suggested->writer->suffix;
}

static const Writer *writer_by_suffix(Text path, Error *error) {
  const Writer *nearly = NULL;
  for (size_t i = 0; format_writer(i); i++) {
    const Writer *writer = format_writer(i);
    if (!writer->suffix) continue;
    if (text_ends_folded(path, writer->suffix)) return writer;
    if (nearly_has_suffix(path_base(path), writer->suffix)) nearly = writer;
  }
  if (is_usual_prefix(path)) return format_writer(0);
  if (is_for_another_format(path))
    misuse(error, "its suffix is not that of a format that can be written: use .safetensors, .npz, "
                  "or a TensorFlow prefix with no suffix");
  else if (nearly)
    misuse(error, "its suffix is nearly %s: end it so, or give the option `format`",
           nearly->suffix);
  else
    return format_writer(0);
  return NULL;
}

const Writer *target_writer(Text path, Text option, Error *error) {
  if (!option.data) return writer_by_suffix(path, error);
  for (size_t i = 0; format_writer(i); i++)
    if (text_is(option, format_writer(i)->option)) return format_writer(i);
  misuse(error, "the format '%s' is none of 'tf-v2', 'tf-v1', 'safetensors' and 'npz'",
         shown(option).text);
  return NULL;
}

const char *resolve_target(Finder *finder, Text path, Error *error) {
  const char *folder = path_with(finder->arena, path_folder(path), "", error);
  const char *resolved = folder ? snapshot_resolve(finder->snapshot, folder, error) : NULL;
  return resolved ? path_join(finder->arena, text_of(resolved), path_base(path), error) : NULL;
}
