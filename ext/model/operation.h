// The interface of an operation on refs. A new one is a file in ext/ops/ and a line in its table.
// Its name and signature give it the SQL function tensor_NAME, and NAME(...) in the grammar of
// refs.
#pragma once

#include "base/json.h"
#include "model/checkpoint.h"

// What an argument is. source/ref.c says how each kind is given in SQL and spelt in a ref.
typedef enum {
  PARAMETER_NONE, // ends a signature
  PARAMETER_REF,
  PARAMETER_REF_LIST, // one or more
  PARAMETER_REF_SET,  // the same, put in the order of their files, since aggregates promise none
  PARAMETER_DTYPE,
  PARAMETER_NUMBERS,
  PARAMETER_SLICE,
  PARAMETER_AXIS,
  PARAMETER_TERM, // a ref or a number
  PARAMETER_NUMBER,
  PARAMETER_JSON,
} ParameterKind;

typedef struct {
  ParameterKind kind;
  bool is_optional; // and so are all after it
} Parameter;

enum { MAX_PARAMETERS = 3 };

// A tensor, or else a number.
typedef struct {
  Tensor *tensor;
  const Json *number; // one that json_read_real takes
  Text spelling;      // optional: tensors that are spelt alike have the same values
} Term;

// An argument, whose parameter's kind picks the member. What it points to is in the holder's arena.
typedef struct {
  bool is_given;
  union {
    Tensor *tensor;
    TensorList tensors;
    const Dtype *dtype;
    Shape numbers;
    Text slice;
    int64_t axis;
    Term term;
    const Json *json; // or a number
  };
} Operand;

// What it takes to read a tensor. It decides the size of chunks, and the number of threads.
typedef struct {
  AxisOrder order;       // in which its elements are cheapest to read
  uint64_t chunk;        // elements to ask for at once, if fewer would mean many short reads
  uint64_t buffer_bytes; // that a thread holds while it reads the inputs
} Cost;

typedef struct Operation {
  const char *name;
  Parameter signature[MAX_PARAMETERS];
  // Checks that dtypes and shapes fit, and describes the result, which belongs to `holder` or is
  // one of the inputs. On the connection's thread.
  Tensor *(*build)(Checkpoint *holder, const Operand *operands, Error *error);
  // Any thread may call these two. The box is not empty.
  bool (*read_box)(const Tensor *tensor, const Box *box, const Target *target, Error *error);
  // Optional, where each element has the row-major position that it has in the inputs.
  bool (*read_range)(const Tensor *tensor, uint64_t first, uint64_t count, void *out, Error *error);
  // Optional. Corrects a cost that starts as row-major, with the largest chunk of any input.
  void (*cost)(const Tensor *tensor, Cost *cost);
} Operation;

static inline int operation_arity(const Operation *operation) {
  int count = 0;
  while (count < MAX_PARAMETERS && operation->signature[count].kind != PARAMETER_NONE) count++;
  return count;
}

static inline int operation_least_arity(const Operation *operation) {
  int count = operation_arity(operation);
  while (count > 0 && operation->signature[count - 1].is_optional) count--;
  return count;
}

// Whether a range of the tensor is best read by its operation's read_range, and not as boxes.
static inline bool tensor_reads_ranges(const Tensor *tensor) {
  return tensor->derivation && tensor->derivation->operation->read_range && !tensor->order;
}
