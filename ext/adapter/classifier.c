#include "adapter/classifier.h"

// How the name of the task's class ends. NULL if the task has no classifier.
static const char *class_ending(const LoraSettings *settings) {
  Text task = json_text(json_get(settings->config, "task_type"));
  if (text_is(task, "SEQ_CLS")) return "ForSequenceClassification";
  if (text_is(task, "TOKEN_CLS")) return "ForTokenClassification";
  return text_is(task, "QUESTION_ANS") ? "ForQuestionAnswering" : NULL;
}

bool is_of_classifier(const LoraSettings *settings, Text name) {
  const char *dot = memchr(name.data, '.', name.size);
  if (!dot || !class_ending(settings)) return false;
  return lora_saves_module(settings, text_head(name, (size_t)(dot - name.data)));
}

bool has_row_for_each_label(Text name, const Tensor *tensor) {
  static const char *const names[] = {"score.weight", "classifier.weight",
                                      "classifier.out_proj.weight", "qa_outputs.weight", NULL};
  return tensor->shape.rank == 2 && text_is_any(name, names);
}

// "Llama" of "LlamaForCausalLM". Absent if the name is not of such a form.
static Text family_of(Text class) {
  if (text_drop(&class, "LMHeadModel")) return class;
  for (size_t at = class.size; at--;)
    if (text_starts(text_from(class, at), "For")) return text_head(class, at);
  return (Text){0};
}

static bool name_class(const BaseModel *base, const LoraSettings *settings, Json *changes,
                       Error *error) {
  Text family = family_of(json_text(json_first(json_get(base->config, "architectures"))));
  if (family.size == 0 || base->lacks_prefix)
    return misuse(error,
                  "it adds a classifier, which needs a base that was saved from a class with a "
                  "head, and names that in its config.json. Save %s from the task's class first",
                  base->checkpoint->name);
  const char *class = arena_printf(changes->children.arena, error, "%.*s%s", (int)family.size,
                                   family.data, class_ending(settings));
  Json *classes = class ? json_put(changes, "architectures", json_array(), error) : NULL;
  return classes && json_push(classes, json_string(text_of(class)), error);
}

// An adapter doesn't record their names, so they get those that transformers makes up.
static bool name_labels(int64_t n_labels, Json *changes, Error *error) {
  Json *names = json_put(changes, "id2label", json_object(), error);
  Json *numbers = names ? json_put(changes, "label2id", json_object(), error) : NULL;
  if (!numbers) return false;
  for (int64_t i = 0; i < n_labels; i++) {
    const char *name = arena_printf(changes->children.arena, error, "LABEL_%" PRId64, i);
    if (!name || !json_put(numbers, name, json_integer(i), error)) return false;
    if (!json_put(names, name + strlen("LABEL_"), json_string(text_of(name)), error)) return false;
  }
  return true;
}

bool describe_classifier(const BaseModel *base, const LoraSettings *settings, int64_t n_labels,
                         Json *changes, Error *error) {
  if (n_labels == 0) return misuse(error, "it adds a classifier of a kind that can't be merged");
  if (n_labels > MAX_LABELS)
    return fail(error, FAULT_LIMIT, "its classifier has more labels than the limit of %d",
                MAX_LABELS);
  if (!name_class(base, settings, changes, error)) return false;
  const Json *names = json_get(base->config, "id2label");
  const Json *count = json_get(base->config, "num_labels");
  if (!names && !count) return name_labels(n_labels, changes, error);
  bool names_fit = !names || (json_is(names, JSON_OBJECT) && names->count == (uint64_t)n_labels);
  bool count_fits = !count || (json_is(count, JSON_INTEGER) && count->integer == n_labels);
  if (names_fit && count_fits) return true;
  return misuse(
      error, "its classifier has %" PRId64 " labels, but the base's config.json has another number",
      n_labels);
}
