#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void error_set(Error *error, Fault fault, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message, sizeof error->message, format, arguments);
  va_end(arguments);
  error->fault = fault;
  error->system_error = 0;
  error->blamed = false;
}

void error_wrap(Error *error, const char *format, ...) {
  char context[4400];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(context, sizeof context, format, arguments);
  va_end(arguments);

  // A very long path loses its start, never its file name or the cause.
  size_t size = strlen(context), cause = strlen(error->message) + 1;
  size_t kept = min_u64(size, 600);
  const char *start = context + size - kept;
  bool repeated = !strncmp(error->message, start, kept) && error->message[kept] == ':';
  if (repeated || kept + 2 + cause > sizeof error->message) return;
  memmove(error->message + kept + 2, error->message, cause);
  memcpy(error->message, start, kept);
  error->message[kept] = ':';
  error->message[kept + 1] = ' ';
}

void error_blame(Error *error, const char *file, Text tensor) {
  if (error->blamed) return;
  if (!file) file = "BLOB";
  size_t size = strlen(file);
  if (!strncmp(error->message, file, size) && !strncmp(error->message + size, ": ", 2))
    memmove(error->message, error->message + size + 2, strlen(error->message + size + 2) + 1);
  if (tensor.data) error_wrap(error, "tensor '%s'", shown(tensor).text);
  error_wrap(error, "%s", file);
  error->blamed = true;
}

void error_from_errno(Error *error, int number, const char *action, const char *path) {
  const char *reason = number == ERRNO_RESTRICTED
                           ? "it is outside the folders that this connection is restricted to"
                           : strerror(number);
  error_set(error, number == ENOMEM ? FAULT_MEMORY : FAULT_UNREADABLE, "cannot %s: %s", action,
            reason);
  error->system_error = number;
  error_wrap(error, "%s", path);
}

bool error_is_denial(const Error *error) {
  int number = error->system_error;
  return number == EACCES || number == EPERM || number == ERRNO_RESTRICTED;
}

bool error_is_fatal(const Error *error) {
  return error->fault == FAULT_MEMORY || error->fault == FAULT_INTERRUPTED;
}
