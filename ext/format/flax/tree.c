#include "format/flax/tree.h"

#include "format/flax/array.h"
#include "format/flax/keys.h"

enum { EXTENSION_COMPLEX = 2 };
enum { VALUES_BETWEEN_PAUSES = 4096 };

typedef struct {
  Checkpoint *checkpoint;
  FlaxListing *listing;
  Stream stream;
  Buffer name, string;
  uint64_t n_values;
} Walk;

static bool walk_value(Walk *walk, int depth, Error *error);

static bool blame_leaf(const Walk *walk, Text name, Error *error) {
  if (error->blamed || name.size == 0 || !walk->listing->has_array) return false;
  return fail_within(error, "tensor '%s'", shown(name).text);
}

static bool add_array(Walk *walk, MsgpackToken token, Error *error) {
  Text name = buffer_text(&walk->name);
  FlaxArray array;
  if (!flax_describe_array(&walk->stream, token, &array, error))
    return blame_leaf(walk, name, error);
  walk->listing->has_array = true;
  return flax_add_array(walk->checkpoint, name, &array, &walk->stream, error) ||
         blame_leaf(walk, name, error);
}

static bool walk_string(Walk *walk, uint64_t size, Error *error) {
  if (size == 0 || size > MAX_NAME_BYTES) return stream_skip(&walk->stream, size, error);
  walk->string.size = 0;
  if (!stream_append(&walk->stream, size, &walk->string, error)) return false;
  Text target = buffer_text(&walk->string);
  if (!flax_take_placeholder(&target)) return true;
  FlaxListing *listing = walk->listing;
  listing->has_array = true;
  return listing->visit_placeholder(listing->context, buffer_text(&walk->name), target, error);
}

static bool walk_children(Walk *walk, MsgpackToken parent, int depth, Error *error) {
  Buffer *name = &walk->name;
  size_t parent_size = name->size;
  for (uint64_t i = 0; i < parent.size; i++) {
    name->size = parent_size;
    if (depth > 0) buffer_add_byte(name, '.');
    size_t key_start = name->size;
    if (parent.kind == MSGPACK_ARRAY)
      buffer_add_decimal(name, (int64_t)i);
    else if (!flax_read_key(&walk->stream, name, error))
      return false;
    if (!buffer_ok(name, error)) return false;

    if (i == 0 && text_is(text_from(buffer_text(name), key_start), FLAX_CHUNKED_KEY)) {
      Text whole = text_head(buffer_text(name), parent_size);
      walk->listing->has_array = true;
      return flax_add_chunked(walk->checkpoint, whole, parent.size, &walk->stream, error) ||
             blame_leaf(walk, whole, error);
    }
    if (!walk_value(walk, depth + 1, error)) return false;
  }
  return true;
}

static bool may_go_on(Walk *walk, Error *error) {
  walk->n_values++;
  if (walk->n_values % VALUES_BETWEEN_PAUSES) return true;
  bool is_in_doubt = walk->listing->is_doubtful && !walk->listing->has_array;
  if (is_in_doubt && walk->n_values > MAX_VALUES_BEFORE_ARRAY)
    return malformed(error, "its first values hold no array");
  return workers_proceed(walk->checkpoint->workers, error);
}

static bool walk_value(Walk *walk, int depth, Error *error) {
  MsgpackToken token;
  if (!may_go_on(walk, error) || !flax_next_value(&walk->stream, depth, &token, error))
    return false;
  if (token.kind == MSGPACK_MAP || token.kind == MSGPACK_ARRAY)
    return walk_children(walk, token, depth, error);
  if (flax_is_array(token)) return add_array(walk, token, error);
  if (token.kind == MSGPACK_STRING) return walk_string(walk, token.size, error);
  if (!msgpack_has_bytes(token)) return true;
  bool is_complex = token.kind == MSGPACK_EXTENSION && token.extension == EXTENSION_COMPLEX;
  if (!is_complex) walk->listing->has_bytes = true;
  return stream_skip(&walk->stream, token.size, error);
}

// A damaged count ends the tree early, and what follows is then its lost leaves. So do zeros in
// place of a file's end, since each of them is a number.
static bool note_rest(Checkpoint *checkpoint, Stream *stream, Error *error) {
  enum { FEWEST_ZEROS = 24 };
  uint64_t end = stream->at, left = stream_left(stream);
  char rest[FEWEST_ZEROS], zeros[FEWEST_ZEROS] = {0};
  if (!stream_read(stream, min_u64(left, sizeof rest), rest, error)) return false;
  bool are_zeros = left >= sizeof rest && memcmp(rest, zeros, sizeof rest) == 0;
  error_set(error, are_zeros ? FAULT_ZERO_FILLED : FAULT_TRAILING_BYTES,
            "%s: the tree ends at offset %" PRIu64 ", and %" PRIu64 " bytes follow it%s",
            file_label(stream->extent->file), end, left, are_zeros ? ", which start as zeros" : "");
  return checkpoint_defer(checkpoint, (Text){0}, true, error);
}

bool flax_list_tree(Checkpoint *checkpoint, Extent *range, FlaxListing *listing, Error *error) {
  Walk walk = {.checkpoint = checkpoint, .listing = listing};
  stream_init(&walk.stream, range, 0, range->size);
  bool ok = walk_value(&walk, 0, error);
  buffer_free(&walk.name);
  buffer_free(&walk.string);
  if (!ok || stream_left(&walk.stream) == 0) return ok;
  return note_rest(checkpoint, &walk.stream, error);
}
