#include "format/shard_name.h"

static bool is_about_shards(Text stem, Text count) {
  enum { USUAL_DIGITS = 5 };
  static const char *const words[] = {"model", "shard", "part", NULL};
  return text_ends_any_folded(stem, words) || count.size >= USUAL_DIGITS;
}

bool shard_name_parse(Text name, ShardName *shard) {
  const char *mark = memmem(name.data, name.size, "-of-", strlen("-of-"));
  if (!mark) return false;
  *shard = (ShardName){.before = {name.data, (size_t)(mark - name.data)}};
  shard->after = text_from(name, shard->before.size);
  if (text_drop(&shard->before, "*")) {
    shard->digits = TEXT("*");
  } else {
    shard->digits = text_drop_digits(&shard->before);
    Text digits = shard->digits;
    if (!text_take_number(&digits, &shard->number)) return false;
  }

  Text count = text_from(shard->after, strlen("-of-"));
  shard->ending = count;
  if (!text_take_number(&shard->ending, &shard->count)) return false;
  count.size -= shard->ending.size;
  Text stem = shard->before;
  if (!text_drop(&stem, "-") && !text_drop(&stem, "_")) return false;
  return text_starts(shard->ending, ".") && is_about_shards(stem, count);
}
