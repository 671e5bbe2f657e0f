// Nothing is compiled, and nothing backtracks. Each part of the pattern is read as a function from
// the places in the name where it may start to those where it may then end.
#include "base/regex.h"

#include "base/bounds.h"

// A step is about one place looked at.
enum { ANCHOR_STEPS = 16 };

typedef struct {
  bool has[MAX_REGEX_NAME_BYTES + 1];
} Places;

typedef struct {
  bool has[128];
} Characters;

typedef struct {
  Text rest; // of the pattern
  Text name;
  int depth;
  uint64_t *steps_left;
  Error *error;
} Matcher;

static bool refuse(const Matcher *matcher) {
  return fail(matcher->error, FAULT_UNSUPPORTED,
              "it is not a regular expression that we are sure to read as Python does");
}

static bool spend(const Matcher *matcher, uint64_t steps) {
  if (*matcher->steps_left < steps)
    return fail(matcher->error, FAULT_LIMIT, "matching the patterns takes over the limit of steps");
  *matcher->steps_left -= steps;
  return true;
}

static bool is_printable(int c) { return c >= ' ' && c <= '~'; }
static bool is_word(int c) { return is_letter(c) || is_digit(c) || c == '_'; }

// Fails at the pattern's end.
static bool take_character(Matcher *matcher, int *c) {
  if (matcher->rest.size == 0 || !is_printable(matcher->rest.data[0])) return refuse(matcher);
  *c = (unsigned char)matcher->rest.data[0];
  matcher->rest = text_from(matcher->rest, 1);
  return true;
}

enum { SEVERAL = -1 };

// Adds a character or an escape to the set, and says which character it was, or SEVERAL.
static bool take_member(Matcher *matcher, Characters *set, int *c) {
  bool is_escaped = text_take(&matcher->rest, "\\");
  if (!take_character(matcher, c)) return false;
  if (!is_escaped || !(is_letter(*c) || is_digit(*c))) {
    set->has[*c] = true;
    return true;
  }
  int kind = lower_case(*c);
  if (!strchr("dws", kind)) return refuse(matcher);
  for (int other = ' '; other <= '~'; other++) {
    bool is_of_kind = kind == 'w' ? is_word(other) : kind == 'd' ? is_digit(other) : other == ' ';
    set->has[other] |= is_of_kind == (kind == *c);
  }
  *c = SEVERAL;
  return true;
}

static bool take_class(Matcher *matcher, Characters *set) {
  bool is_negated = text_take(&matcher->rest, "^");
  do {
    int first, last;
    if (text_starts(matcher->rest, "[")) return refuse(matcher);
    if (!spend(matcher, sizeof *set) || !take_member(matcher, set, &first)) return false;
    if (text_starts(matcher->rest, "-]") || !text_take(&matcher->rest, "-")) continue;
    if (!take_member(matcher, set, &last)) return false;
    if (first == SEVERAL || last < first) return refuse(matcher);
    memset(set->has + first, true, (size_t)(last - first) + 1);
  } while (!text_take(&matcher->rest, "]"));
  for (size_t c = 0; is_negated && c < COUNT(set->has); c++) set->has[c] = !set->has[c];
  return true;
}

static bool take_set(Matcher *matcher, Characters *set) {
  if (text_take(&matcher->rest, "[")) return take_class(matcher, set);
  if (text_take(&matcher->rest, ".")) {
    memset(set->has, true, sizeof set->has);
    return true;
  }
  if (strchr("*+?{^$", matcher->rest.data[0])) return refuse(matcher);
  int c;
  return take_member(matcher, set, &c);
}

// Returns whether any was new.
static bool add_places(Places *all, const Places *more) {
  bool has_grown = false;
  for (size_t at = 0; at < COUNT(all->has); at++) {
    has_grown |= more->has[at] && !all->has[at];
    all->has[at] |= more->has[at];
  }
  return has_grown;
}

static bool match_choices(Matcher *matcher, Places *places);

static bool match_group(Matcher *matcher, Places *places) {
  if (matcher->depth == MAX_NESTING) return refuse(matcher);
  text_take(&matcher->rest, "?:");
  matcher->depth++;
  if (!match_choices(matcher, places)) return false;
  matcher->depth--;
  return text_take(&matcher->rest, ")") || refuse(matcher);
}

static bool match_atom(Matcher *matcher, Places *places) {
  if (!spend(matcher, sizeof *places)) return false;
  if (text_take(&matcher->rest, "(")) return match_group(matcher, places);
  Characters set = {0};
  if (!take_set(matcher, &set)) return false;
  for (size_t at = matcher->name.size; at > 0; at--)
    places->has[at] = places->has[at - 1] && set.has[(size_t)matcher->name.data[at - 1]];
  places->has[0] = false;
  return true;
}

typedef struct {
  uint64_t least, most;
} Repeats;

static bool take_bounds(Matcher *matcher, Repeats *repeats) {
  Text *rest = &matcher->rest;
  if (!text_take_number(rest, &repeats->least)) return refuse(matcher);
  repeats->most = repeats->least;
  if (text_take(rest, ",")) repeats->most = UINT64_MAX;
  if (rest->size && is_digit(rest->data[0]) && !text_take_number(rest, &repeats->most))
    return refuse(matcher);
  return (repeats->least <= repeats->most && text_take(rest, "}")) || refuse(matcher);
}

static bool take_repeats(Matcher *matcher, Repeats *repeats) {
  *repeats = (Repeats){1, 1};
  if (text_take(&matcher->rest, "*"))
    *repeats = (Repeats){0, UINT64_MAX};
  else if (text_take(&matcher->rest, "+"))
    *repeats = (Repeats){1, UINT64_MAX};
  else if (text_take(&matcher->rest, "?"))
    *repeats = (Repeats){0, 1};
  else if (text_take(&matcher->rest, "{") && !take_bounds(matcher, repeats))
    return false;
  // A lazy repeat matches the same names.
  text_take(&matcher->rest, "?");
  return true;
}

static bool match_repeated(Matcher *matcher, Places *places) {
  Matcher at_atom = *matcher;
  Places reached = *places;
  Repeats repeats;
  if (!match_atom(matcher, &reached) || !take_repeats(matcher, &repeats)) return false;
  if (repeats.least > 0) *places = (Places){0};
  for (uint64_t count = 1; count <= repeats.most; count++) {
    if (count >= repeats.least && !add_places(places, &reached)) break;
    Matcher again = at_atom;
    if (count < repeats.most && !match_atom(&again, &reached)) return false;
  }
  return true;
}

static void keep_only(Places *places, size_t place) {
  bool has_it = places->has[place];
  *places = (Places){0};
  places->has[place] = has_it;
}

static bool match_sequence(Matcher *matcher, Places *places) {
  if (!spend(matcher, sizeof *places)) return false;
  while (matcher->rest.size && matcher->rest.data[0] != '|' && matcher->rest.data[0] != ')') {
    if (!spend(matcher, ANCHOR_STEPS)) return false;
    if (text_take(&matcher->rest, "^"))
      keep_only(places, 0);
    else if (text_take(&matcher->rest, "$"))
      keep_only(places, matcher->name.size);
    else if (!match_repeated(matcher, places))
      return false;
  }
  return true;
}

static bool match_choices(Matcher *matcher, Places *places) {
  Places starts = *places;
  *places = (Places){0};
  do {
    Places ends = starts;
    if (!match_sequence(matcher, &ends)) return false;
    add_places(places, &ends);
  } while (text_take(&matcher->rest, "|"));
  return true;
}

// Most patterns are only names, in which a dot stands for any character.
static bool is_plain(Text pattern) {
  for (size_t i = 0; i < pattern.size; i++)
    if (!is_word(pattern.data[i]) && pattern.data[i] != '.') return false;
  return true;
}

static bool plain_matches(Text pattern, Text name) {
  if (pattern.size > name.size) return false;
  size_t start = name.size - pattern.size;
  if (start > 0 && name.data[start - 1] != '.') return false;
  for (size_t i = 0; i < pattern.size; i++)
    if (pattern.data[i] != '.' && pattern.data[i] != name.data[start + i]) return false;
  return true;
}

bool regex_matches_tail(Text pattern, Text name, uint64_t *steps_left, bool *matches,
                        Error *error) {
  Matcher matcher = {pattern, name, .steps_left = steps_left, .error = error};
  bool is_usual = name.size <= MAX_REGEX_NAME_BYTES;
  for (size_t at = 0; at < name.size; at++) is_usual &= is_printable(name.data[at]);
  if (!is_usual)
    return fail(error, FAULT_UNSUPPORTED, "'%s' is too long to match, or is not ASCII",
                shown(name).text);
  if (!spend(&matcher, name.size + pattern.size)) return false;
  if (is_plain(pattern)) {
    *matches = plain_matches(pattern, name);
    return true;
  }
  Places places = {{true}};
  for (size_t at = 0; at < name.size; at++) places.has[at + 1] = name.data[at] == '.';
  if (!match_choices(&matcher, &places)) return false;
  *matches = places.has[name.size];
  return matcher.rest.size == 0 || refuse(&matcher);
}
