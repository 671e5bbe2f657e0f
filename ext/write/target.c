#include "write/target.h"

#include "format/foreign.h"
#include "format/registry.h"

const char *target_path(Arena *arena, Text typed, Error *error) {
  if (typed.size == 0 || memchr(typed.data, 0, typed.size) || text_contains(typed, "://"))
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

// Any part of the name after a dot counts, so "m.npz.gz" is a near miss too.
static bool nearly_has_suffix(Text name, const char *suffix) {
  enum { LONG_SUFFIX = 8, SHORTEST_START = 4 };
  Text wanted = text_of(suffix + 1);
  bool is_long = wanted.size >= LONG_SUFFIX;
  for (const char *mark = name.data; (mark = strpbrk(mark, ".,")); mark++) {
    Text part = {mark + 1, strcspn(mark + 1, ".,")};
    if (is_within_edits(part, wanted, is_long ? 2 : 1)) return true;
    bool may_be_cut = part.size >= SHORTEST_START && part.size < wanted.size;
    if (may_be_cut && text_equal_folded(part, text_head(wanted, part.size))) return true;
  }
  return false;
}

static bool is_for_another_format(Text path) {
  static const char *const suffixes[] = {".bin", ".pt2", ".pickle", ".zip", ".tar",
                                         ".gz",  ".st",  ".sft",    NULL};
  for (const char *const *suffix = suffixes; *suffix; suffix++)
    if (text_ends_folded(path, *suffix)) return true;
  // ".ckpt" suggests a format with no suffix of its own, and makes a usual prefix.
  const Format *suggested = format_suggested_by(path);
  bool is_prefix = suggested && suggested->writer && !suggested->writer->suffix;
  return (suggested && !is_prefix) || is_foreign_name(path);
}

static const Writer *writer_by_suffix(Text path, Error *error) {
  const Writer *writer;
  for (size_t i = 0; (writer = format_writer(i)); i++)
    if (writer->suffix && text_ends_folded(path, writer->suffix)) return writer;
  if (is_for_another_format(path)) {
    misuse(error, "its suffix is not that of a format that can be written: use .safetensors, .npz, "
                  "or a TensorFlow prefix with no suffix");
    return NULL;
  }
  for (size_t i = 0; (writer = format_writer(i)); i++) {
    if (!writer->suffix || !nearly_has_suffix(path_base(path), writer->suffix)) continue;
    misuse(error, "its suffix is nearly %s: end it so, or give the option `format`",
           writer->suffix);
    return NULL;
  }
  return format_writer(0);
}

const Writer *target_writer(Text path, Text option, Error *error) {
  if (!option.data) return writer_by_suffix(path, error);
  const Writer *writer;
  for (size_t i = 0; (writer = format_writer(i)); i++)
    if (text_is(option, writer->option)) return writer;
  misuse(error, "the format '%s' is none of 'tf-v2', 'tf-v1', 'safetensors' and 'npz'",
         shown(option).text);
  return NULL;
}
