// libFuzzer's entry. FUZZ_TARGET names a parser; whatever it accepts is then read in every way.
// Files are written in the working folder.
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/check.h"
#include "analysis/difference.h"
#include "analysis/pairing.h"
#include "analysis/stats.h"
#include "container/sorted_table.h"
#include "format/open.h"
#include "format/orbax/folder.h"
#include "format/tensorflow/trackable.h"
#include "format/tensorflow/v1.h"
#include "format/tensorflow/v2.h"
#include "model/variable.h"
#include "ops/schemes/whole.h"
#include "read/content.h"
#include "remote/bucket/ini.h"
#include "remote/bucket/listing.h"
#include "remote/bucket/refusal.h"
#include "remote/download.h"
#include "remote/hub_tree.h"
#include "remote/url.h"
#include "source/ref.h"
#include "write/blob.h"

extern const Format savedmodel_format, graphdef_format, pytorch_format, distributed_format,
    pickle_format, gguf_format, numpy_format, keras_format, keras_index_format, onnx_format;
extern const Format flax_format, tflite_format;

// A few bytes may rightly describe gigabytes, which would only slow the search.
enum { MOST_ELEMENTS = 1 << 16, MOST_TENSORS = 64, LARGEST_BLOB = 1 << 22 };

static Workers workers = {.threads = 1};
static Storage storage;
static Snapshot snapshot; // of one input

static void write_file(const char *path, Text bytes) {
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(bytes.data, 1, bytes.size, file) != bytes.size || fclose(file)) abort();
}

static void read_tensor(Tensor *tensor) {
  static Encoder *const encoders[] = {encode_data, encode_npy, encode_proto};
  Error error;
  for (size_t i = 0; i < COUNT(encoders); i++) {
    Buffer out = {0};
    bool exists;
    if (encoders[i](tensor, LARGEST_BLOB, &out, &exists, &error) && exists && i == 0 &&
        out.size != tensor->bytes)
      abort();
    buffer_free(&out);
  }
  Stats stats;
  Difference difference;
  if (tensor_is_decoded(tensor) &&
      job_run(&(Job){&stats_reducer, {tensor}, .result = &stats}, &error) &&
      stats.finite + stats.nans + stats.infs != tensor->elements)
    abort();
  if (tensor_has_values(tensor) &&
      job_run(&(Job){&difference_reducer, {tensor, tensor}, .result = &difference}, &error) &&
      (difference.bits_differ || difference.differing))
    abort();
}

static void read_graph(Checkpoint *checkpoint, Arena *arena) {
  Error error;
  Pairs pairs = {0};
  if (!checkpoint_load_variables(checkpoint, &error)) return;
  for (size_t i = 0; i < min_u64(checkpoint->variables.count, MOST_TENSORS); i++)
    variable_path(checkpoint->variables.items[i], &(Text){0}, &error);
  Contents contents = contents_of_checkpoint(checkpoint);
  pair_tensors(&contents, &contents, PAIR_BY_VARIABLE, arena, &pairs, &error);
  pair_tensors(&contents, &contents, PAIR_AS_RESTORED, arena, &(Pairs){0}, &error);
  if (!checkpoint->graph || !checkpoint->tensors.count) return;
  Tensor *kept = checkpoint->tensors.items[checkpoint->tensors.count - 1];
  WriteJob job = {.holder = checkpoint_new(&snapshot, NULL, &error),
                  .items = &(WriteItem){.name = TEXT("kept"), .tensor = kept},
                  .n_items = 1,
                  .sources = &checkpoint,
                  .n_sources = 1,
                  .arena = arena};
  if (job.holder) trackable_add_graph(&job, true, &error);
  checkpoint_release(job.holder);
}

static void read_wholes(Checkpoint *checkpoint) {
  Error error;
  if (!checkpoint_find_assemblies(checkpoint, &error)) return;
  for (size_t i = 0; i < checkpoint->assemblies.count; i++) {
    Tensor *whole = assembly_whole(checkpoint->assemblies.items[i], &error);
    if (whole && whole->elements <= MOST_ELEMENTS) read_tensor(whole);
  }
}

static void read_all(Checkpoint *checkpoint) {
  if (!checkpoint) return;
  Error error;
  Arena arena = {0};
  bool is_small = checkpoint->tensors.count <= MOST_TENSORS;
  for (size_t i = 0; i < min_u64(checkpoint->tensors.count, MOST_TENSORS); i++) {
    if (checkpoint->tensors.items[i]->elements > MOST_ELEMENTS)
      is_small = false;
    else
      read_tensor(checkpoint->tensors.items[i]);
  }
  read_graph(checkpoint, &arena);
  if (is_small) read_wholes(checkpoint);
  if (is_small)
    check_checkpoint(checkpoint, true, &(SurveyLog){.arena = &arena}, &arena, &(Problems){0},
                     &error);
  Json *metadata = json_new(&arena, json_object(), &error);
  if (metadata && checkpoint->format && checkpoint->format->add_metadata)
    checkpoint->format->add_metadata(checkpoint, metadata, &error);
  arena_free(&arena);
  checkpoint_release(checkpoint);
}

static void read_file(const char *path, const Format *format) {
  Error error;
  read_all(checkpoint_open(&snapshot, &(Location){path, path, format}, &error));
}

static void fuzz_file(Text input, const Format *format) {
  write_file("input", input);
  read_file("input", format);
}

// Whatever the first bytes suggest, as a user's BLOB is read.
static void fuzz_blob(Text input, const Format *format) {
  (void)format;
  Error error;
  read_all(checkpoint_open_blob(&snapshot, input, &error));
}

// An index, and after its magic number a data shard.
static void fuzz_bundle(Text input, const Format *format) {
  const char *magic = memmem(input.data, input.size, TABLE_MAGIC, sizeof TABLE_MAGIC - 1);
  size_t size = magic ? (size_t)(magic - input.data) + sizeof TABLE_MAGIC - 1 : input.size;
  write_file("input.index", text_head(input, size));
  write_file("input.data-00000-of-00001", text_from(input, size));
  read_file("input.index", format);
}

// Beside a sound bundle, as a SavedModel's graph; and as a GraphDef or a MetaGraphDef.
static void fuzz_graph(Text input, const Format *format) {
  write_file("saved_model.pb", input);
  read_file("saved_model.pb", &savedmodel_format);
  read_file("saved_model.pb", format);
  fuzz_blob(input, NULL);
}

// Takes the input up to the next file's, or all that is left.
static Text take_file(Text *input) {
  static const char mark[] = "<file>";
  const char *end = memmem(input->data, input->size, mark, sizeof mark - 1);
  Text file = text_head(*input, end ? (size_t)(end - input->data) : input->size);
  *input = text_from(*input, file.size);
  text_take(input, mark);
  return file;
}

// The files of one folder. One with no bytes is absent.
static void fuzz_folder(Text input, const char *const *paths, const Format *format) {
  for (const char *const *path = paths; *path; path++) {
    Text bytes = take_file(&input);
    if (bytes.size)
      write_file(*path, bytes);
    else
      unlink(*path);
  }
  read_file(paths[0], format);
}

static void fuzz_ocdbt(Text input, const Format *format) {
  mkdir("tree", S_IRWXU);
  fuzz_folder(input, (const char *[]){"tree/manifest.ocdbt", "tree/nodes", "tree/values", NULL},
              format);
}

static void fuzz_zarr(Text input, const Format *format) {
  static const char *const paths[] = {"plain/_METADATA", "plain/w/.zarray", "plain/w/zarr.json",
                                      "plain/w/0.0",     "plain/w/0.1",     NULL};
  mkdir("plain", S_IRWXU);
  mkdir("plain/w", S_IRWXU);
  fuzz_folder(input, paths, format);
}

// The files of the other ranks are already there.
static void fuzz_distributed(Text input, const Format *format) {
  fuzz_folder(input, (const char *[]){".metadata", "__0_0.distcp", NULL}, format);
}

// An index of shards, and one shard, which may be a zip.
static void fuzz_keras(Text input, const Format *format) {
  fuzz_folder(input, (const char *[]){"model.weights.json", "shard.h5", NULL}, format);
}

static bool pour_value(void *context, Text key, Stream *value, Error *error) {
  (void)context;
  (void)key;
  Buffer bytes = {0};
  bool ok = stream_append(value, stream_left(value), &bytes, error);
  buffer_free(&bytes);
  return ok;
}

static void fuzz_table(Text input, const Format *format) {
  (void)format;
  File file;
  Arena arena = {0};
  SortedTable table;
  Error error;
  file_init_memory(&file, &storage, NULL, input);
  bool ok = table_open(&table, &file, &arena, &error);
  for (size_t i = 0; ok && i < table.blocks.count; i++)
    ok = table_scan(&table, &table.blocks.items[i], true, pour_value, NULL, &error) &&
         table_find(&table, table.blocks.items[i].separator);
  extent_release_all(&file);
  arena_free(&arena);
}

// Only the names that the driver has put in the working folder may be opened.
static void fuzz_ref(Text input, const Format *format) {
  (void)format;
  if (memchr(input.data, '/', input.size) || text_contains(input, "%2")) return;
  Catalog catalog;
  Error error;
  catalog_init(&catalog, &snapshot);
  ref_check(snapshot.storage, input, &error);
  Ref *ref = ref_open(&catalog, input, &error);
  if (ref && ref->tensor->elements <= MOST_ELEMENTS) {
    Arena arena = {0};
    read_tensor(ref->tensor);
    check_ref(ref, true, &arena, &(Problems){0}, &error);
    arena_free(&arena);
  }
  if (ref) checkpoint_release(ref->holder);
  catalog_clear(&catalog);
}

// As a bucket's listing, as its refusal, and as a file of AWS's settings.
static void fuzz_bucket(Text input, const Format *format) {
  (void)format;
  Arena arena = {0};
  Error error;
  listing_parse(input, &arena, &(ListingPage){0}, &error);
  Response response = {.status = HTTP_FORBIDDEN};
  Refusal refusal;
  buffer_add_text(&response.body, input);
  if (refusal_parse(&response, &arena, &refusal, &error))
    refusal_explain(&refusal, response.status, &(BucketSettings){0}, &response.headers);
  ini_value((IniSection){input, "services", TEXT("own")}, "s3", "endpoint_url");
  response_free(&response);
  arena_free(&arena);
}

// An answer's headers, its body, and the secrets that were sent. Nothing is asked of any server.
static void fuzz_response(Text input, const Format *format) {
  (void)format;
  Response response = {.status = HTTP_TOO_MANY_REQUESTS};
  buffer_add_text(&response.headers, take_file(&input));
  buffer_add_text(&response.body, take_file(&input));
  buffer_add_text(&response.secrets, take_file(&input));
  Error error;
  uint64_t start, end, size;
  response_to_error(&response, NULL, NULL, &error);
  response_wait_seconds(&response, &size);
  remote_file_recognize(&(RemoteFile){0}, &response, &error);
  Text range = response_header(&response, "Content-Range");
  if (range.size && content_range_parse(range, &start, &end, &size) && end > size) abort();
  Text location = response_header(&response, "Location");
  char *url = location.size ? strndup(location.data, location.size) : NULL;
  UrlParts parts;
  if (url && url_split(url, &parts)) zone_of_host(parts.host);
  free(url);
  response_free(&response);
}

// Pages of the Hub's listing: one of the top, a deep one, and one of the folder that came last.
static void fuzz_hub(Text input, const Format *format) {
  (void)format;
  Arena arena = {0};
  HubTree tree;
  Error error;
  if (!hub_tree_init(&tree, &arena, &error)) abort();
  const HubEntry *top = hub_tree_find(&tree, TEXT(""));
  hub_tree_add_page(&tree, top, false, take_file(&input), &error);
  hub_tree_add_page(&tree, top, true, take_file(&input), &error);
  const HubEntry *last = tree.entries.items[tree.entries.count - 1];
  if (last->kind == PATH_FOLDER) hub_tree_add_page(&tree, last, true, take_file(&input), &error);
  for (size_t i = 1; i < tree.entries.count; i++) {
    Text path = tree.entries.items[i]->path;
    const HubEntry *parent = hub_tree_find(&tree, hub_tree_parent(path));
    if (!path_stays_inside(path) || !parent || parent->kind != PATH_FOLDER) abort();
  }
  arena_free(&arena);
}

static const struct Target {
  const char *name;
  void (*run)(Text input, const Format *format);
  const Format *format;
} targets[] = {
    {"table", fuzz_table, NULL},
    {"v1", fuzz_file, &tf_v1_format},
    {"v2", fuzz_bundle, &tf_v2_format},
    {"graphs", fuzz_graph, &graphdef_format},
    {"prototext", fuzz_blob, NULL},
    {"pickle", fuzz_file, &pytorch_format},
    {"plain-pickle", fuzz_file, &pickle_format},
    {"distributed", fuzz_distributed, &distributed_format},
    {"gguf", fuzz_file, &gguf_format},
    {"npy", fuzz_file, &numpy_format},
    {"safetensors", fuzz_blob, NULL},
    {"hdf5", fuzz_file, &keras_format},
    {"keras", fuzz_keras, &keras_index_format},
    {"onnx", fuzz_file, &onnx_format},
    {"ocdbt", fuzz_ocdbt, &orbax_format},
    {"zarr", fuzz_zarr, &orbax_format},
    {"flax", fuzz_file, &flax_format},
    {"tflite", fuzz_file, &tflite_format},
    {"refs", fuzz_ref, NULL},
    {"bucket", fuzz_bucket, NULL},
    {"hub", fuzz_hub, NULL},
    {"response", fuzz_response, NULL},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const struct Target *target;
  if (!target) {
    for (size_t i = 0; i < COUNT(targets); i++)
      if (text_is(text_of(getenv("FUZZ_TARGET")), targets[i].name)) target = &targets[i];
    if (!target) abort();
    storage_init(&storage, &workers);
    snapshot = snapshot_new(&storage);
  }
  target->run((Text){(const char *)data, size}, target->format);
  snapshot_free(&snapshot);
  return 0;
}
