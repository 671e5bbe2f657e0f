// The tokens of protobuf's text format.
#pragma once

#include "io/stream.h"

typedef enum { TOKEN_END = 256, TOKEN_WORD, TOKEN_STRING } TokenKind;

typedef struct {
  Stream stream;
  char chunk[4096];
  size_t at, size; // in `chunk`
  int next;        // the character after the token, or -1
  uint64_t line;
  Error *error;
  bool failed; // a read did, and `error` is set

  int token;   // a TokenKind, or a punctuation character
  Buffer text; // a word (a name or a number), or adjacent strings, unescaped and joined
} Lexer;

// Reads the first token. The caller frees `text`, even on failure.
bool lexer_start(Lexer *lexer, Extent *extent, Error *error);
bool lexer_advance(Lexer *lexer);
// "line N: <what> was expected", or "truncated" at the end of the file.
bool lexer_expected(Lexer *lexer, const char *what);
