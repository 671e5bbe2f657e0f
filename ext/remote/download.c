#include "remote/download.h"

#include <stddef.h>
#include <stdio.h>

#include "base/bounds.h"

static Download *download_of(Exchange *exchange) {
  return (Download *)((char *)exchange - offsetof(Download, exchange));
}

static uint64_t wanted_end(const Download *download) {
  const FileStatus *status = &download->file->status;
  uint64_t end = download->offset + download->size;
  return status->kind == PATH_FILE ? min_u64(end, status->size) : end;
}

static bool ask(Exchange *exchange, Hop *hop, Error *error) {
  const Download *download = download_of(exchange);
  char range[64];
  snprintf(range, sizeof range, "bytes=%" PRIu64 "-%" PRIu64, download->offset + download->n_ready,
           wanted_end(download) - 1);
  if (!hop_add_header(hop, "Range", text_of(range), error)) return false;
  const char *validator = download->file->validator;
  return validator[0] != '"' || hop_add_header(hop, "If-Match", text_of(validator), error);
}

bool content_range_parse(Text text, uint64_t *start, uint64_t *end, uint64_t *size) {
  uint64_t last;
  if (!text_take(&text, "bytes ") || !text_take_number(&text, start)) return false;
  if (!text_take(&text, "-") || !text_take_number(&text, &last)) return false;
  if (!text_take(&text, "/") || !text_take_number(&text, size)) return false;
  *end = last + 1;
  return text.size == 0 && *start <= last && last < *size;
}

static bool is_encoded(const Response *response) {
  Text encoding = response_header(response, "Content-Encoding");
  return encoding.size && !text_equal_folded(encoding, TEXT("identity"));
}

static bool is_chunked(const Response *response) {
  return text_ends_folded(response_header(response, "Transfer-Encoding"), "chunked");
}

static bool find_length(const Response *response, uint64_t *length) {
  Text text = response_header(response, "Content-Length");
  return text.size && !is_chunked(response) && text_take_number(&text, length);
}

static bool fail_other_range(Error *error) {
  return fail(error, FAULT_UNREADABLE,
              "the server sent other bytes than the range that was asked for");
}

static bool open_range(Download *download, const Response *response, Error *error) {
  if (is_encoded(response))
    return fail(error, FAULT_UNREADABLE,
                "the server sent a range of it compressed, which can't be read; download it first");
  uint64_t size, length;
  Text range = response_header(response, "Content-Range");
  if (!range.size || !content_range_parse(range, &download->position, &download->end, &size))
    return fail(error, FAULT_UNREADABLE, "the server sent a range with no valid Content-Range");
  if (!remote_file_check_size(download->file, size, error)) return false;
  download->has_length = find_length(response, &length);
  if (download->has_length && length != download->end - download->position)
    return fail_other_range(error);
  bool starts_right = download->position == download->offset + download->n_ready;
  return (starts_right && download->end <= wanted_end(download)) || fail_other_range(error);
}

static bool fail_too_large(Error *error) {
  return fail(
      error, FAULT_UNREADABLE,
      "the server ignores ranges, and a file is then read only up to %d MiB; download it first",
      (int)(MAX_UNRANGED_BYTES / MIB));
}

static bool open_whole(Download *download, const Response *response, Error *error) {
  const FileStatus *status = &download->file->status;
  uint64_t length = 0;
  bool has_end = find_length(response, &length) || is_chunked(response);
  if (!has_end && status->kind != PATH_FILE)
    return fail(
        error, FAULT_UNREADABLE,
        "the server ignores ranges and gives no length, so a part of it could pass for all; "
        "download it first");
  if (max_u64(length, status->size) > MAX_UNRANGED_BYTES) return fail_too_large(error);
  download->file->ignores_ranges = true;
  download->position = 0;
  download->end = MAX_UNRANGED_BYTES;
  download->has_length = has_end;
  return true;
}

static bool open_answer(Exchange *exchange, Error *error) {
  Download *download = download_of(exchange);
  const Response *response = &exchange->wire.response;
  if (response->status != HTTP_OK && response->status != HTTP_PARTIAL)
    return fail_response(error, &exchange->request, response);
  if (!remote_file_recognize(download->file, response, error)) return false;
  // rclone sends a range with the status of a whole file.
  download->is_whole =
      response->status == HTTP_OK && !response_header(response, "Content-Range").data;
  if (download->is_whole) return open_whole(download, response, error);
  return open_range(download, response, error);
}

static void note_ready(Download *download) {
  download->n_ready = min_u64(download->position, wanted_end(download)) - download->offset;
  download->exchange.progress = download->n_ready;
}

static bool take(Exchange *exchange, Text bytes, Error *error) {
  Download *download = download_of(exchange);
  uint64_t position = download->position;
  if (bytes.size > download->end - position)
    return download->is_whole ? fail_too_large(error) : fail_other_range(error);
  uint64_t start = max_u64(position, download->offset + download->n_ready);
  uint64_t end = min_u64(position + bytes.size, wanted_end(download));
  if (start < end)
    memcpy(download->out + (start - download->offset), bytes.data + (start - position),
           end - start);
  download->position += bytes.size;
  // Otherwise only its end will show that it was what it claimed to be.
  if (!download->is_whole && download->has_length) note_ready(download);
  return true;
}

static bool close_answer(Exchange *exchange, bool *wants_more, Error *error) {
  Download *download = download_of(exchange);
  uint64_t end = download->is_whole ? download->file->status.size : download->end;
  bool may_be_cut = !download->is_whole || !download->has_length;
  *wants_more = may_be_cut && download->position < end;
  if (*wants_more) return true;
  if (download->is_whole && !remote_file_check_size(download->file, download->position, error))
    return false;
  note_ready(download);
  *wants_more = download->offset + download->n_ready < wanted_end(download);
  return true;
}

static bool accept_refusal(Download *download, Error *error) {
  const Response *response = &download->exchange.wire.response;
  RemoteFile *file = download->file;
  int status = response->status;
  if (status == HTTP_BAD_RANGE && file->status.kind != PATH_FILE) {
    // Only an empty file lacks a first byte, but a server may refuse a range for other reasons.
    Text range = response_header(response, "Content-Range");
    if (!range.size || text_is(range, "bytes */0")) return remote_file_check_size(file, 0, error);
    return fail(error, FAULT_UNREADABLE,
                "the server refuses a range at its start (416); download it first");
  }
  bool is_gone = status == HTTP_NOT_FOUND && file->validator[0];
  if (status == HTTP_PRECONDITION_FAILED || status == HTTP_BAD_RANGE || is_gone)
    return fail_other_version(error);
  return fail_response(error, &download->exchange.request, response);
}

static void finish(Exchange *exchange) {
  Download *download = download_of(exchange);
  bool ok = exchange->is_answered;
  if (ok && !response_is_success(&exchange->wire.response))
    ok = accept_refusal(download, &exchange->wire.error);
  download->has_failed = !ok;
  download->file->was_redirected |= exchange->was_redirected;
  download->finish(download);
}

void download_start(Download *download, Client *client) {
  static const Receiver receiver = {ask, open_answer, take, close_answer, finish};
  RemoteFile *file = download->file;
  // One request for all of a file needs no URL that is good for other ranges.
  bool is_all = download->size >= file->status.size && !file->shortcut.is_known;
  bool is_redirected = file->source.is_redirected || file->was_redirected;
  download->exchange =
      (Exchange){.client = client,
                 .request = {.url = file->source.url, .service = file->source.service},
                 .receiver = &receiver,
                 .shortcut = is_redirected && !is_all ? &file->shortcut : NULL};
  exchange_start(&download->exchange);
}
