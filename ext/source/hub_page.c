#include "source/hub_page.h"

#include <stdlib.h>

static bool is_on_hub(TypedUrl url) {
  static const char *const hosts[] = {"huggingface.co", "www.huggingface.co", "hf.co"};
  for (size_t i = 0; i < COUNT(hosts); i++)
    if (text_equal_folded(url.host, text_of(hosts[i]))) return true;
  return false;
}

static bool is_on_endpoint(TypedUrl url) {
  Text endpoint = text_trim(text_of(getenv("HF_ENDPOINT")));
  return is_web_url(endpoint) && text_equal_folded(url.host, url_take_apart(endpoint).host);
}

// /[TYPE/]ORG/REPO, and then perhaps /blob/REVISION/FILE or /tree/REVISION[/FOLDER].
bool refuse_hub_page(Text url, Error *error) {
  TypedUrl parts = url_take_apart(url);
  Text page = parts.path;
  text_take(&page, "/");
  text_drop(&page, "/");
  HubName name = url_hub_name(page);
  Text repository = text_head(page, page.size - name.path.size), rest = name.path;
  bool shows_path = text_take(&rest, "/blob/") || text_take(&rest, "/tree/");
  bool is_front_page = rest.size == 0 && name.repository.size > 0;
  // A mirror may serve plain files too, and one of those may look like a repository.
  bool is_page =
      is_on_hub(parts) ? shows_path || is_front_page : shows_path && is_on_endpoint(parts);
  if (!is_page) return true;

  if (text_is(rest, "main") || text_starts(rest, "main/")) rest = text_from(rest, strlen("main"));
  const char *mark = rest.size == 0 || text_starts(rest, "/") ? "" : "@";
  return misuse(
      error, "%s: this is the address of a web page, and not of what it shows. Use 'hf://%s%s%s'",
      shown_source(url).text, shown(repository).text, mark, shown(rest).text);
}
