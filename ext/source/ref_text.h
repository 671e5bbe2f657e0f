// The words and numbers that refs are spelt with. Private to the ref*.c files.
#pragma once

#include "source/catalog.h"

typedef struct {
  Checkpoint *holder; // of all that is parsed and built
  Catalog *catalog;   // NULL: no file is opened
  Text rest;
  int depth;
  size_t n_nodes; // so far
  Error *error;
} RefParser;

void ref_add_word(Buffer *out, Text word);
// A word that keeps its commas and brackets.
void ref_add_json(Buffer *out, Text json);

// Fails, since the text is no ref.
bool ref_refuse(RefParser *parser);
bool ref_expect(RefParser *parser, const char *mark);
// Stops before the first of the characters in `ends`. The word is NUL-terminated.
bool ref_take_word(RefParser *parser, const char *ends, Text *word);
// "[3,3,64]".
bool ref_take_numbers(RefParser *parser, Shape *numbers);
