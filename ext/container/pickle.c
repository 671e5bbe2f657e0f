// A pickle is a program for a stack machine. Each opcode is one byte, and may be followed by a
// little-endian number, by that many bytes too, or by a line of text. The machine also has marks,
// which hide the stack below them, and a memo of values to use again.
#include "container/pickle.h"

#include "base/bounds.h"
#include "container/pickle_text.h"

// clang-format off
enum {
  OP_MARK = '(', OP_STOP = '.', OP_POP = '0', OP_POP_MARK = '1', OP_DUP = '2', OP_FLOAT = 'F',
  OP_INT = 'I', OP_BININT = 'J', OP_BININT1 = 'K', OP_LONG = 'L', OP_BININT2 = 'M', OP_NONE = 'N',
  OP_PERSID = 'P', OP_BINPERSID = 'Q', OP_REDUCE = 'R', OP_STRING = 'S', OP_BINSTRING = 'T',
  OP_SHORT_BINSTRING = 'U', OP_UNICODE = 'V', OP_BINUNICODE = 'X', OP_APPEND = 'a', OP_BUILD = 'b',
  OP_GLOBAL = 'c', OP_DICT = 'd', OP_EMPTY_DICT = '}', OP_APPENDS = 'e', OP_GET = 'g',
  OP_BINGET = 'h', OP_INST = 'i', OP_LONG_BINGET = 'j', OP_LIST = 'l', OP_EMPTY_LIST = ']',
  OP_OBJ = 'o', OP_PUT = 'p', OP_BINPUT = 'q', OP_LONG_BINPUT = 'r', OP_SETITEM = 's',
  OP_TUPLE = 't', OP_EMPTY_TUPLE = ')', OP_SETITEMS = 'u', OP_BINFLOAT = 'G', OP_BINBYTES = 'B',
  OP_SHORT_BINBYTES = 'C', OP_PROTO = 0x80, OP_NEWOBJ, OP_EXT1, OP_EXT2, OP_EXT4, OP_TUPLE1,
  OP_TUPLE2, OP_TUPLE3, OP_NEWTRUE, OP_NEWFALSE, OP_LONG1, OP_LONG4, OP_SHORT_BINUNICODE,
  OP_BINUNICODE8, OP_BINBYTES8, OP_EMPTY_SET, OP_ADDITEMS, OP_FROZENSET, OP_NEWOBJ_EX,
  OP_STACK_GLOBAL, OP_MEMOIZE, OP_FRAME, OP_BYTEARRAY8, OP_NEXT_BUFFER, OP_READONLY_BUFFER,
};
// clang-format on

// The bytes of the number that follows an opcode.
static const uint8_t operand_bytes[256] = {[OP_BININT] = 4,
                                           [OP_BININT1] = 1,
                                           [OP_BININT2] = 2,
                                           [OP_BINSTRING] = 4,
                                           [OP_SHORT_BINSTRING] = 1,
                                           [OP_BINUNICODE] = 4,
                                           [OP_BINGET] = 1,
                                           [OP_LONG_BINGET] = 4,
                                           [OP_BINPUT] = 1,
                                           [OP_LONG_BINPUT] = 4,
                                           [OP_BINFLOAT] = 8,
                                           [OP_BINBYTES] = 4,
                                           [OP_SHORT_BINBYTES] = 1,
                                           [OP_PROTO] = 1,
                                           [OP_EXT1] = 1,
                                           [OP_EXT2] = 2,
                                           [OP_EXT4] = 4,
                                           [OP_LONG1] = 1,
                                           [OP_LONG4] = 4,
                                           [OP_SHORT_BINUNICODE] = 1,
                                           [OP_BINUNICODE8] = 8,
                                           [OP_BINBYTES8] = 8,
                                           [OP_FRAME] = 8,
                                           [OP_BYTEARRAY8] = 8};

enum { NEWEST_PROTOCOL = 5, SMALL_INTS = 256, LARGEST_MEMO_LEAP = 256 };
enum { LARGEST_KEPT_STRING = MIB, LARGEST_KEPT_BYTES = 1024 };

typedef struct {
  Stream *in;
  Arena *arena;
  Pickle *pickle;
  Error *error;
  PickledList stack, memo;
  LIST(size_t) marks; // heights of the stack
  // Most of a checkpoint's pickle is the same few scalars, so those are made once.
  Pickled *small_ints[SMALL_INTS], *booleans[2], *none, *empty_tuple;
} Machine;

static bool invalid(Machine *machine, const char *what) {
  return malformed(machine->error, "its pickle is malformed: %s, before offset %" PRIu64, what,
                   machine->in->at);
}

// A NULL value is a failure that has been reported.
static bool push(Machine *machine, Pickled *value) {
  return value && APPEND(machine->arena, machine->stack, value, machine->error);
}

static Pickled *make(Machine *machine, PickleKind kind) {
  Pickled *value = NEW(machine->arena, Pickled, 1, machine->error);
  if (value) value->kind = kind;
  return value;
}

static Pickled *make_scalar(Machine *machine, PickleKind kind, int64_t integer) {
  Pickled *value = make(machine, kind);
  if (value) value->integer = integer;
  return value;
}

// Where the scalar is kept, or NULL if it is not one of those that are shared.
static Pickled **shared_scalar(Machine *machine, PickleKind kind, int64_t integer) {
  if (kind == PICKLE_NONE) return &machine->none;
  if (kind == PICKLE_BOOL) return &machine->booleans[integer];
  if (kind == PICKLE_INT && integer >= 0 && integer < SMALL_INTS)
    return &machine->small_ints[integer];
  return NULL;
}

// For a float, `integer` is its bits.
static bool push_scalar(Machine *machine, PickleKind kind, int64_t integer) {
  Pickled **shared = shared_scalar(machine, kind, integer);
  if (!shared) return push(machine, make_scalar(machine, kind, integer));
  if (!*shared) *shared = make_scalar(machine, kind, integer);
  return push(machine, *shared);
}

static bool push_text(Machine *machine, PickleKind kind, Text text) {
  Pickled *value = make(machine, kind);
  if (value) value->text = text;
  return push(machine, value);
}

// The height of the stack at the latest mark.
static size_t floor_of(const Machine *machine) {
  return machine->marks.count ? machine->marks.items[machine->marks.count - 1] : 0;
}

// The top `count` values, which stay readable until the next push.
static Pickled **pop(Machine *machine, size_t count) {
  if (count == 0 || machine->stack.count - floor_of(machine) < count) {
    invalid(machine, "its stack runs out");
    return NULL;
  }
  machine->stack.count -= count;
  return machine->stack.items + machine->stack.count;
}

static Pickled *top(Machine *machine) {
  Pickled **value = pop(machine, 1);
  if (!value) return NULL;
  machine->stack.count++;
  return *value;
}

// Removes the latest mark, and counts the values above it.
static bool unmark(Machine *machine, size_t *count) {
  if (machine->marks.count == 0) return invalid(machine, "a mark is missing");
  *count = machine->stack.count - machine->marks.items[--machine->marks.count];
  return true;
}

// Replaces the top `count` values with a list or a dict of them.
static bool push_container(Machine *machine, PickleKind kind, size_t count) {
  if (kind == PICKLE_DICT && count % 2) return invalid(machine, "a key has no value");
  Pickled *value = make(machine, kind);
  if (!value) return false;
  if (count) {
    Pickled **popped = pop(machine, count);
    if (!popped) return false;
    Pickled **items = arena_copy(machine->arena, popped, count * sizeof(Pickled *), machine->error);
    if (!items) return false;
    value->items = (PickledList){items, count, count};
  }
  return push(machine, value);
}

// Each object is made with one. A pickler never adds to it.
static bool push_empty_tuple(Machine *machine) {
  if (!machine->empty_tuple) machine->empty_tuple = make(machine, PICKLE_LIST);
  return push(machine, machine->empty_tuple);
}

static bool add_item(Machine *machine, Pickled *container, Pickled *item) {
  return item && APPEND(machine->arena, container->items, item, machine->error);
}

// What is appended to an object goes under its position, so that an object's items are all pairs.
static bool add_items(Machine *machine, size_t count, bool are_pairs) {
  if (count == 0) return true;
  Pickled **items = pop(machine, count);
  if (!items) return false;
  Pickled *container = top(machine);
  if (!container) return false;
  bool fits = container->kind == PICKLE_OBJECT ||
              container->kind == (are_pairs ? PICKLE_DICT : PICKLE_LIST);
  if (!fits || (are_pairs && count % 2) || container == machine->empty_tuple)
    return invalid(machine, "items are added to the wrong thing");
  // Most containers get all their items at once.
  if (container->items.capacity == 0) {
    Pickled **room = NEW(machine->arena, Pickled *, count, machine->error);
    if (!room) return false;
    container->items = (PickledList){room, 0, count};
  }
  for (size_t i = 0; i < count; i++) {
    if (container->kind == PICKLE_OBJECT && !are_pairs) {
      Pickled *position = make_scalar(machine, PICKLE_INT, (int64_t)container->items.count / 2);
      if (!add_item(machine, container, position)) return false;
    }
    if (!add_item(machine, container, items[i])) return false;
  }
  return true;
}

static bool push_object(Machine *machine, Pickled *callable, Pickled *arguments) {
  Pickled *object = make(machine, PICKLE_OBJECT);
  if (!object) return false;
  object->callable = callable;
  object->arguments = arguments;
  bool takes_bytes = pickled_bytes(pickled_item(arguments, 0)) != NULL;
  PickledList *calls = &machine->pickle->calls_on_bytes;
  if (takes_bytes && !APPEND(machine->arena, *calls, object, machine->error)) return false;
  return push(machine, object);
}

// The operands are the callable, its arguments, and perhaps keyword arguments, which are dropped.
static bool call(Machine *machine, size_t n_operands) {
  Pickled **operands = pop(machine, n_operands);
  return operands && push_object(machine, operands[0], operands[1]);
}

static bool push_persistent(Machine *machine) {
  Pickled **id = pop(machine, 1);
  if (!id) return false;
  Pickled *value = make(machine, PICKLE_PERSISTENT);
  if (!value) return false;
  value->arguments = *id;
  return APPEND(machine->arena, machine->pickle->persistent, value, machine->error) &&
         push(machine, value);
}

static bool build(Machine *machine) {
  Pickled **state = pop(machine, 1);
  if (!state) return false;
  Pickled *object = top(machine);
  if (!object) return false;
  if (object->kind != PICKLE_OBJECT) return invalid(machine, "state is given to the wrong thing");
  object->state = *state;
  return true;
}

static bool push_global(Machine *machine, Text module, Text name) {
  if (module.size + name.size > MAX_NAME_BYTES)
    return invalid(machine, "a global's name is too long");
  Text full =
      text_of(arena_printf(machine->arena, machine->error, "%s.%s", module.data, name.data));
  if (!full.data) return false;
  NameIndex *globals = &machine->pickle->globals;
  bool is_new = name_index_find(globals, full) == NULL;
  if (is_new && !name_index_add(globals, machine->arena, full, 0, machine->error)) return false;
  return push_text(machine, PICKLE_GLOBAL, full);
}

static bool push_stack_global(Machine *machine) {
  Pickled **names = pop(machine, 2);
  if (!names) return false;
  if (names[0]->kind != PICKLE_STRING || names[1]->kind != PICKLE_STRING)
    return invalid(machine, "a global's name is not a string");
  return push_global(machine, names[0]->text, names[1]->text);
}

// The code stands for a global that the loading program has registered with copyreg.
static bool push_extension(Machine *machine, uint64_t code) {
  char *name = arena_printf(machine->arena, machine->error, "extension(%" PRIu64 ")", code);
  return name && push_global(machine, TEXT("copyreg"), text_of(name));
}

static bool memo_put(Machine *machine, uint64_t index) {
  Pickled *value = top(machine);
  if (!value) return false;
  // Picklers count up from 0 or 1; a leap could only be an attempt to waste memory.
  if (index > machine->memo.count + LARGEST_MEMO_LEAP)
    return invalid(machine, "its memo leaps ahead");
  while (machine->memo.count <= index)
    if (!APPEND(machine->arena, machine->memo, NULL, machine->error)) return false;
  machine->memo.items[index] = value;
  return true;
}

static bool memo_get(Machine *machine, uint64_t index) {
  Pickled *value = index < machine->memo.count ? machine->memo.items[index] : NULL;
  return value ? push(machine, value) : invalid(machine, "it recalls a value that it never stored");
}

static bool read_line(Machine *machine, Text *line) {
  uint64_t start = machine->in->at;
  for (char c = 0; c != '\n';) {
    if (machine->in->at - start > MAX_PICKLE_LINE_BYTES)
      return fail(machine->error, FAULT_LIMIT, "its pickle has a line over the limit of 128 MiB");
    Text buffered = stream_buffered(machine->in, machine->in->end);
    const char *newline = memchr(buffered.data, '\n', buffered.size);
    machine->in->at += newline ? (size_t)(newline - buffered.data) : buffered.size;
    if (!stream_read(machine->in, 1, &c, machine->error)) return false;
  }
  uint64_t size = machine->in->at - start - 1;
  machine->in->at = start;
  return stream_text(machine->in, size, machine->arena, line, machine->error) &&
         stream_skip(machine->in, 1, machine->error);
}

// Before protocol 2, False is "00" and True "01".
static bool push_decimal(Machine *machine, Text line) {
  if (text_is(line, "00") || text_is(line, "01"))
    return push_scalar(machine, PICKLE_BOOL, line.data[1] - '0');
  Text digits = line;
  text_drop(&digits, "L");
  bool negative = text_take(&digits, "-");
  uint64_t number;
  if (!text_take_number(&digits, &number) || digits.size)
    return push_text(machine, PICKLE_BIG_INT, line);
  return push_scalar(machine, PICKLE_INT, negative ? -(int64_t)number : (int64_t)number);
}

// Calls the class that the lines name, with the values above the mark.
static bool push_instance(Machine *machine, Text module) {
  size_t count;
  if (!unmark(machine, &count) || !push_container(machine, PICKLE_LIST, count)) return false;
  Text name;
  if (!read_line(machine, &name) || !push_global(machine, module, name)) return false;
  Pickled **operands = pop(machine, 2);
  return operands && push_object(machine, operands[1], operands[0]);
}

static bool push_spelt_string(Machine *machine, Text line, bool is_unicode) {
  Pickled *value = make(machine, PICKLE_STRING);
  if (!value) return false;
  value->string.is_unicode = is_unicode;
  Text *text = &value->string.text;
  bool ok = is_unicode ? pickle_unescape_unicode(line, machine->arena, text, machine->error)
                       : pickle_unquote(line, machine->arena, text, machine->error);
  return ok && push(machine, value);
}

static bool push_spelt_float(Machine *machine, Text line) {
  Pickled *value = make(machine, PICKLE_FLOAT);
  return value && pickle_parse_float(line, machine->arena, &value->real, machine->error) &&
         push(machine, value);
}

// The opcodes whose operand is a line of text.
static bool step_with_line(Machine *machine, int opcode) {
  Text line, name;
  uint64_t index;
  if (!read_line(machine, &line)) return false;
  switch (opcode) {
  case OP_INT:
  case OP_LONG: return push_decimal(machine, line);
  case OP_GLOBAL: return read_line(machine, &name) && push_global(machine, line, name);
  case OP_FLOAT: return push_spelt_float(machine, line);
  case OP_STRING: return push_spelt_string(machine, line, false);
  case OP_UNICODE: return push_spelt_string(machine, line, true);
  case OP_INST: return push_instance(machine, line);
  default:
    if (!text_take_number(&line, &index)) return invalid(machine, "a memo index is not a number");
    return opcode == OP_GET ? memo_get(machine, index) : memo_put(machine, index);
  }
}

// The opcodes that take the values above a mark.
static bool step_with_mark(Machine *machine, int opcode) {
  size_t count;
  if (!unmark(machine, &count)) return false;
  switch (opcode) {
  case OP_POP_MARK: return count == 0 || pop(machine, count);
  case OP_DICT: return push_container(machine, PICKLE_DICT, count);
  case OP_APPENDS:
  case OP_ADDITEMS: return add_items(machine, count, false);
  case OP_SETITEMS: return add_items(machine, count, true);
  case OP_OBJ:
    if (count == 0) return invalid(machine, "an object has no class");
    return push_container(machine, PICKLE_LIST, count - 1) && call(machine, 2);
  default: return push_container(machine, PICKLE_LIST, count);
  }
}

static bool push_long(Machine *machine, uint64_t size) {
  if (size > LARGEST_KEPT_BYTES)
    return stream_skip(machine->in, size, machine->error) &&
           push_text(machine, PICKLE_BIG_INT, (Text){0});
  Text text;
  if (!stream_text(machine->in, size, machine->arena, &text, machine->error)) return false;
  if (size > sizeof(int64_t)) return push_text(machine, PICKLE_BIG_INT, text);
  int64_t integer = size ? sign_extend(load_le(text.data, size), 8 * (unsigned)size) : 0;
  return push_scalar(machine, PICKLE_INT, integer);
}

// Older protocols keep whole arrays in strings. Python 3 passes such a string to _codecs.encode,
// and in Python 2 it follows the array's dtype and a flag.
static bool expects_array(const Machine *machine, bool is_unicode) {
  size_t height = machine->stack.count;
  if (height == 0) return false;
  const Pickled *last = machine->stack.items[height - 1];
  if (is_unicode) return last->kind == PICKLE_GLOBAL && text_is(last->text, "_codecs.encode");
  return height > 1 && text_is(pickled_maker(machine->stack.items[height - 2]), "numpy.dtype");
}

static bool push_string(Machine *machine, PickleKind kind, bool is_unicode, uint64_t size) {
  Stream *in = machine->in;
  bool is_kept = size <= LARGEST_KEPT_BYTES;
  if (!is_kept && kind == PICKLE_STRING && size <= LARGEST_KEPT_STRING)
    is_kept = !expects_array(machine, is_unicode);
  Pickled *value = make(machine, is_kept ? kind : PICKLE_BYTES);
  if (!value) return false;
  value->string = (PickledString){{NULL, size}, in->extent, in->at, is_unicode};
  bool ok = is_kept ? stream_text(in, size, machine->arena, &value->string.text, machine->error)
                    : stream_skip(in, size, machine->error);
  return ok && push(machine, value);
}

static bool step(Machine *machine, int opcode, uint64_t operand) {
  switch (opcode) {
  case OP_PROTO:
    if (operand <= NEWEST_PROTOCOL) return true;
    return fail(machine->error, FAULT_UNSUPPORTED, "its pickle's protocol is newer than 5");
  case OP_FRAME:
  case OP_READONLY_BUFFER: return true;
  case OP_MARK: return APPEND(machine->arena, machine->marks, machine->stack.count, machine->error);
  case OP_POP:
    if (machine->stack.count == floor_of(machine)) return step_with_mark(machine, OP_POP_MARK);
    return pop(machine, 1) != NULL;
  case OP_DUP: return push(machine, top(machine));
  case OP_NONE: return push_scalar(machine, PICKLE_NONE, 0);
  case OP_NEWTRUE:
  case OP_NEWFALSE: return push_scalar(machine, PICKLE_BOOL, opcode == OP_NEWTRUE);
  case OP_BININT: return push_scalar(machine, PICKLE_INT, sign_extend(operand, 32));
  case OP_BININT1:
  case OP_BININT2: return push_scalar(machine, PICKLE_INT, (int64_t)operand);
  case OP_BINFLOAT: return push_scalar(machine, PICKLE_FLOAT, (int64_t)__builtin_bswap64(operand));
  case OP_LONG1:
  case OP_LONG4: return push_long(machine, operand);
  case OP_BINSTRING:
  case OP_SHORT_BINSTRING: return push_string(machine, PICKLE_STRING, false, operand);
  case OP_BINUNICODE:
  case OP_SHORT_BINUNICODE:
  case OP_BINUNICODE8: return push_string(machine, PICKLE_STRING, true, operand);
  case OP_BINBYTES:
  case OP_SHORT_BINBYTES:
  case OP_BINBYTES8:
  case OP_BYTEARRAY8: return push_string(machine, PICKLE_BYTES, false, operand);
  case OP_NEXT_BUFFER:
    return fail(machine->error, FAULT_UNSUPPORTED,
                "its pickle was written with out-of-band buffers, which are not in the file");
  case OP_EMPTY_TUPLE: return push_empty_tuple(machine);
  case OP_EMPTY_LIST:
  case OP_EMPTY_SET: return push_container(machine, PICKLE_LIST, 0);
  case OP_EMPTY_DICT: return push_container(machine, PICKLE_DICT, 0);
  case OP_TUPLE1:
  case OP_TUPLE2:
  case OP_TUPLE3: return push_container(machine, PICKLE_LIST, (size_t)opcode - OP_TUPLE1 + 1);
  case OP_APPEND: return add_items(machine, 1, false);
  case OP_SETITEM: return add_items(machine, 2, true);
  case OP_BINGET:
  case OP_LONG_BINGET: return memo_get(machine, operand);
  case OP_BINPUT:
  case OP_LONG_BINPUT: return memo_put(machine, operand);
  case OP_MEMOIZE: return memo_put(machine, machine->memo.count);
  case OP_EXT1:
  case OP_EXT2:
  case OP_EXT4: return push_extension(machine, operand);
  case OP_STACK_GLOBAL: return push_stack_global(machine);
  case OP_REDUCE:
  case OP_NEWOBJ: return call(machine, 2);
  case OP_NEWOBJ_EX: return call(machine, 3);
  case OP_BUILD: return build(machine);
  case OP_BINPERSID: return push_persistent(machine);
  case OP_INT:
  case OP_LONG:
  case OP_GLOBAL:
  case OP_INST:
  case OP_FLOAT:
  case OP_STRING:
  case OP_UNICODE:
  case OP_GET:
  case OP_PUT: return step_with_line(machine, opcode);
  case OP_POP_MARK:
  case OP_DICT:
  case OP_LIST:
  case OP_TUPLE:
  case OP_FROZENSET:
  case OP_APPENDS:
  case OP_ADDITEMS:
  case OP_SETITEMS:
  case OP_OBJ: return step_with_mark(machine, opcode);
  case OP_PERSID:
    return fail(machine->error, FAULT_UNSUPPORTED,
                "its pickle names other data in protocol 0, which can't describe a storage");
  default: return invalid(machine, "an unknown opcode");
  }
}

// Nearly always the stream has both in its buffer.
static bool read_instruction(Stream *stream, uint64_t *opcode, uint64_t *operand, Error *error) {
  Text buffered = stream_buffered(stream, stream->end);
  if (buffered.size <= sizeof *operand)
    return stream_le(stream, 1, opcode, error) &&
           stream_le(stream, operand_bytes[*opcode], operand, error);
  *opcode = (uint8_t)buffered.data[0];
  size_t size = operand_bytes[*opcode];
  memcpy(operand, buffered.data + 1, sizeof *operand);
  if (size < sizeof *operand) *operand &= ((uint64_t)1 << 8 * size) - 1;
  stream->at += 1 + size;
  return true;
}

bool pickle_read(Stream *stream, Arena *arena, Pickle *pickle, Error *error) {
  *pickle = (Pickle){0};
  Machine machine = {.in = stream, .arena = arena, .pickle = pickle, .error = error};
  while (true) {
    uint64_t opcode, operand;
    if (!read_instruction(stream, &opcode, &operand, error)) return false;
    if (opcode == OP_STOP) break;
    if (!step(&machine, (int)opcode, operand)) return false;
  }
  pickle->root = top(&machine);
  return pickle->root != NULL;
}

bool pickle_has_magic(Text head) {
  // Those that need nothing on the stack or in the memo.
  static const char first_opcodes[] = "()BCFGIJKLMNPSTUVX]c}"
                                      "\x80\x82\x83\x84\x88\x89\x8a\x8b\x8c\x8d\x8e\x8f\x95\x96";
  if (head.size < PICKLE_MAGIC_BYTES || (uint8_t)head.data[0] != OP_PROTO) return false;
  bool has_protocol = head.data[1] >= 2 && head.data[1] <= NEWEST_PROTOCOL;
  return has_protocol && memchr(first_opcodes, head.data[2], sizeof first_opcodes - 1);
}

Text pickled_text(const Pickled *value) {
  return pickled_is(value, PICKLE_STRING) ? value->text : (Text){0};
}

const PickledString *pickled_bytes(const Pickled *value) {
  static const char *const types[] = {"__builtin__.bytes", "builtins.bytes",
                                      "__builtin__.bytearray", "builtins.bytearray", NULL};
  static const PickledString empty = {.text = {"", 0}};
  if (text_is_any(pickled_maker(value), types)) {
    value = pickled_item(value->arguments, 0);
    if (!value) return &empty;
  }
  bool is_encoded = text_is(pickled_maker(value), "_codecs.encode") &&
                    text_is(pickled_text(pickled_item(value->arguments, 1)), "latin1");
  if (is_encoded) value = pickled_item(value->arguments, 0);
  if (!pickled_is(value, PICKLE_STRING) && !pickled_is(value, PICKLE_BYTES)) return NULL;
  return value->string.is_unicode == is_encoded ? &value->string : NULL;
}

bool pickled_bytes_copy(const PickledString *bytes, void *out, size_t capacity, size_t *size) {
  Text left = bytes->text;
  if (!left.data) return false;
  if (!bytes->is_unicode) {
    *size = min_u64(left.size, capacity);
    memcpy(out, left.data, *size);
    return left.size <= capacity;
  }
  const Codec *codec = codec_of(COMPRESSION_LATIN1);
  max_align_t state;
  Room room = {out, capacity};
  codec->start(&state);
  while (left.size && room.left)
    if (codec->step(&state, &left, &room) == INFLATE_CORRUPT) return false;
  *size = capacity - room.left;
  return left.size == 0;
}

bool pickled_count(const Pickled *value, uint64_t *count) {
  if (!pickled_is(value, PICKLE_INT) || value->integer < 0) return false;
  *count = (uint64_t)value->integer;
  return true;
}

Text pickled_last_word(const Pickled *global) {
  if (!pickled_is(global, PICKLE_GLOBAL)) return TEXT("");
  return text_of(strrchr(global->text.data, '.') + 1);
}

const Pickled *pickled_item(const Pickled *list, size_t index) {
  return pickled_is(list, PICKLE_LIST) && index < list->items.count ? list->items.items[index]
                                                                    : NULL;
}

const Pickled *pickled_get(const Pickled *dict, const char *key) {
  if (!pickled_is(dict, PICKLE_DICT) && !pickled_is(dict, PICKLE_OBJECT)) return NULL;
  // From the back, since the last of a repeated key is the one that counts.
  for (size_t i = dict->items.count; i >= 2; i -= 2) {
    const Pickled *name = dict->items.items[i - 2];
    if (name->kind == PICKLE_STRING && text_is(name->text, key)) return dict->items.items[i - 1];
  }
  return NULL;
}

Text pickled_maker(const Pickled *value) {
  bool is_named = pickled_is(value, PICKLE_OBJECT) && value->callable->kind == PICKLE_GLOBAL;
  return is_named ? value->callable->text : TEXT("");
}
