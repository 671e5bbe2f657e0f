#include "remote/bucket/xml.h"

#include <assert.h>
#include <expat.h>
#include <limits.h>

#include "base/bounds.h"
#include "base/buffer.h"
#include "remote/library.h"

#define EXPAT_FUNCTIONS(X) \
  X(ParserCreate) \
  X(ParserFree) \
  X(SetUserData) \
  X(SetElementHandler) \
  X(SetCharacterDataHandler) \
  X(SetStartDoctypeDeclHandler) X(Parse) X(StopParser) X(GetErrorCode) X(ErrorString)

static struct {
#define X(name) __typeof__(XML_##name) *(name);
  EXPAT_FUNCTIONS(X)
#undef X
} expat;

static bool load_expat(Error *error) {
#define X(name) {"XML_" #name, &expat.name},
  static const LibraryFunction functions[] = {EXPAT_FUNCTIONS(X)};
#undef X
  static Library library = {.file = LIBRARY_FILE("libexpat", "1"),
                            .need = "buckets need expat (on Debian, install libexpat1)",
                            .functions = functions,
                            .n_functions = COUNT(functions),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
  return library_load(&library, error);
}

typedef struct {
  XML_Parser parser;
  XmlVisitor *visit;
  void *context;
  Error *error;
  bool has_failed; // expat may call once more after it is stopped
  Buffer path, text;
  size_t depth;
} Walk;

static void go_on_if(Walk *walk, bool ok) {
  if (ok) return;
  walk->has_failed = true;
  expat.StopParser(walk->parser, XML_FALSE);
}

static void begin_element(void *data, const char *name, const char **attributes) {
  (void)attributes;
  Walk *walk = data;
  if (walk->has_failed) return;
  buffer_add_byte(&walk->path, '/');
  buffer_add_text(&walk->path, text_of(name));
  walk->text.size = 0;
  walk->depth++;
  if (walk->depth > MAX_NESTING)
    go_on_if(walk, malformed(walk->error, "it is nested more than %d deep", MAX_NESTING));
  else
    go_on_if(walk, buffer_ok(&walk->path, walk->error));
}

static void add_text(void *data, const char *text, int size) {
  buffer_add(&((Walk *)data)->text, text, (size_t)size);
}

static void end_element(void *data, const char *name) {
  Walk *walk = data;
  if (walk->has_failed) return;
  bool ok =
      buffer_ok(&walk->text, walk->error) &&
      walk->visit(walk->context, buffer_text(&walk->path), buffer_text(&walk->text), walk->error);
  walk->path.size -= strlen("/") + strlen(name);
  walk->text.size = 0;
  walk->depth--;
  go_on_if(walk, ok);
}

static void refuse_doctype(void *data, const char *name, const char *system_id,
                           const char *public_id, int has_subset) {
  (void)name;
  (void)system_id;
  (void)public_id;
  (void)has_subset;
  Walk *walk = data;
  go_on_if(walk, malformed(walk->error, "it has a DOCTYPE"));
}

static bool parse(Walk *walk, Text document) {
  expat.SetUserData(walk->parser, walk);
  expat.SetElementHandler(walk->parser, begin_element, end_element);
  expat.SetCharacterDataHandler(walk->parser, add_text);
  expat.SetStartDoctypeDeclHandler(walk->parser, refuse_doctype);
  enum XML_Status status = expat.Parse(walk->parser, document.data, (int)document.size, XML_TRUE);
  if (walk->has_failed) return false;
  if (status == XML_STATUS_OK) return true;
  enum XML_Error code = expat.GetErrorCode(walk->parser);
  if (code == XML_ERROR_NO_MEMORY) return fail_memory(walk->error);
  return malformed(walk->error, "it is not XML: %s", expat.ErrorString(code));
}

bool xml_visit(Text document, XmlVisitor *visit, void *context, Error *error) {
  assert(document.size <= INT_MAX);
  if (!load_expat(error)) return false;
  Walk walk = {
      .parser = expat.ParserCreate(NULL), .visit = visit, .context = context, .error = error};
  if (!walk.parser) return fail_memory(error);
  bool ok = parse(&walk, document);
  expat.ParserFree(walk.parser);
  buffer_free(&walk.path);
  buffer_free(&walk.text);
  return ok;
}
