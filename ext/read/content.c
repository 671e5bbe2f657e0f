#include "read/content.h"

#include <stdlib.h>

#include "base/pages.h"
#include "read/engine.h"

bool buffer_sink(void *buffer, const void *bytes, size_t size, Error *error) {
  buffer_add(buffer, bytes, size);
  return buffer_ok(buffer, error);
}

bool tensor_load_range(Tensor *tensor, uint64_t first, uint64_t count, void *out, Error *error) {
  static const Reducer leave_in_place = {0};
  ElementRange part = {first, count};
  return job_run(&(Job){&leave_in_place, {tensor}, .part = &part, .destination = out}, error);
}

typedef struct {
  Sink *sink;
  void *context;
} BoundSink;

static size_t chunk_bytes(const Chunk *chunk) {
  return dtype_bytes(chunk->job->tensors[0]->dtype, chunk->count);
}

static bool pour_chunk(void *result, const Chunk *chunk, Error *error) {
  (void)result;
  const BoundSink *to = chunk->job->context;
  return to->sink(to->context, chunk->elements[0], chunk_bytes(chunk), error);
}

bool tensor_stream_elements(Tensor *tensor, uint64_t first, uint64_t count, Sink *sink,
                            void *context, Error *error) {
  static const Reducer pour = {.add = pour_chunk, .turns = TURNS_IN_JOB};
  BoundSink to = {sink, context};
  ElementRange part = {first, count};
  return job_run(&(Job){&pour, {tensor}, .context = &to, .part = &part}, error);
}

typedef struct {
  ListSink *sink;
  void *context;
  const Job *jobs;
} BoundListSink;

static bool pour_listed_chunk(void *result, const Chunk *chunk, Error *error) {
  (void)result;
  const BoundListSink *to = chunk->job->context;
  size_t index = (size_t)(chunk->job - to->jobs);
  return to->sink(to->context, index, chunk->elements[0], chunk_bytes(chunk), error);
}

bool items_stream(const WriteItem *items, size_t count, ListSink *sink, void *context,
                  Error *error) {
  static const Reducer pour = {.add = pour_listed_chunk, .turns = TURNS_IN_BATCH};
  Job *jobs = allocate(count * sizeof *jobs, error);
  if (!jobs) return false;
  BoundListSink to = {sink, context, jobs};
  for (size_t i = 0; i < count; i++) jobs[i] = (Job){&pour, {items[i].tensor}, .context = &to};
  bool ok = jobs_run(jobs, count, error);
  free(jobs);
  return ok;
}

typedef struct {
  StringVisitor visitor;
  Stream stream;
} StringWalk;

static bool visit_strings(void *context, const void *elements, size_t size, Error *error) {
  StringWalk *walk = context;
  const StringVisitor *visitor = &walk->visitor;
  const StringRef *strings = elements;
  for (size_t i = 0; i < size / sizeof *strings; i++) {
    StringRef string = strings[i];
    if (visitor->length && !visitor->length(visitor->context, string.size, error)) return false;
    if (!visitor->bytes || string.size == 0) continue;
    stream_seek(&walk->stream, string.extent, string.offset, string.size);
    if (!stream_pour(&walk->stream, string.size, visitor->bytes, visitor->context, error))
      return false;
    if (i % KIB == 0 && !workers_proceed(string.extent->file->storage->workers, error))
      return false;
  }
  return true;
}

bool tensor_each_string(Tensor *tensor, uint64_t first, uint64_t count, StringVisitor visitor,
                        Error *error) {
  StringWalk walk;
  walk.visitor = visitor;
  stream_init(&walk.stream, NULL, 0, 0);
  return tensor_stream_elements(tensor, first, count, visit_strings, &walk, error);
}

static bool compare_strings(Stream streams[2], const StringRef strings[2], bool *differ,
                            Error *error) {
  char bytes[2][1024];
  *differ = strings[0].size != strings[1].size;
  for (uint64_t at = 0; !*differ && at < strings[0].size; at += sizeof *bytes) {
    size_t size = min_u64(strings[0].size - at, sizeof *bytes);
    for (int side = 0; side < 2; side++) {
      stream_seek(&streams[side], strings[side].extent, strings[side].offset + at, size);
      if (!stream_read(&streams[side], size, bytes[side], error)) return false;
    }
    *differ = memcmp(bytes[0], bytes[1], size) != 0;
  }
  return true;
}

bool strings_count_differing(const StringRef *a, const StringRef *b, size_t count,
                             uint64_t *differing, Error *error) {
  Stream streams[2];
  streams[0].extent = streams[1].extent = NULL;
  *differing = 0;
  for (size_t i = 0; i < count; i++) {
    bool differ;
    if (!compare_strings(streams, (StringRef[]){a[i], b[i]}, &differ, error)) return false;
    *differing += differ;
  }
  return true;
}

static bool count_string(void *total, uint64_t length, Error *error) {
  (void)error;
  *(uint64_t *)total += varint_size(length) + length;
  return true;
}

bool tensor_size(Tensor *tensor, uint64_t *size, Error *error) {
  if (tensor->bytes == UNKNOWN_SIZE && tensor->dtype->kind == KIND_STRING &&
      tensor_has_values(tensor)) {
    uint64_t total = 0;
    StringVisitor counter = {.length = count_string, .context = &total};
    if (!tensor_each_string(tensor, 0, tensor->elements, counter, error)) return false;
    tensor->bytes = total;
  }
  *size = tensor->bytes;
  return true;
}

static bool send_length(void *context, uint64_t length, Error *error) {
  const BoundSink *to = context;
  uint8_t varint[MAX_VARINT_BYTES];
  return to->sink(to->context, varint, varint_encode(length, varint), error);
}

bool tensor_stream(Tensor *tensor, Sink *sink, void *context, Error *error) {
  uint64_t count = tensor->elements;
  if (tensor->dtype->kind != KIND_STRING)
    return tensor_stream_elements(tensor, 0, count, sink, context, error);
  StringVisitor lengths = {.length = send_length, .context = &(BoundSink){sink, context}};
  return tensor_each_string(tensor, 0, count, lengths, error) &&
         tensor_each_string(tensor, 0, count, (StringVisitor){.bytes = sink, .context = context},
                            error);
}

bool tensor_load(Tensor *tensor, Buffer *out, Error *error) {
  if (tensor->dtype->kind == KIND_STRING) return tensor_stream(tensor, buffer_sink, out, error);
  if (!tensor_prepare(tensor, error)) return false;
  // After a header of any length, the place may not be aligned as the kernels need.
  size_t padding = -out->size % _Alignof(uint64_t);
  char *space = buffer_extend(out, padding + tensor->bytes);
  if (!space) return fail_memory(error);
  ask_for_huge_pages(space, tensor->bytes);
  if (!tensor_load_range(tensor, 0, tensor->elements, space + padding, error)) return false;
  if (padding) memmove(space, space + padding, tensor->bytes);
  out->size -= padding;
  return true;
}

static bool piece_stream_stored(const Piece *piece, Sink *sink, void *context, Error *error) {
  Stream stream;
  stream_init(&stream, piece->extent, piece->offset, piece->offset + piece->size);
  return stream_pour(&stream, piece->size, sink, context, error);
}

bool tensor_stream_stored(Tensor *tensor, Sink *sink, void *context, Error *error) {
  if (!tensor_prepare(tensor, error)) return false;
  for (size_t i = 0; i < tensor->n_pieces; i++)
    if (!piece_stream_stored(&tensor->pieces[i], sink, context, error))
      return blame_tensor(tensor, error);
  return tensor_verify(tensor, VERIFY_ALL, error);
}
