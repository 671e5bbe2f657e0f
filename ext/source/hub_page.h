// The addresses of the Hub's web pages, which users paste for what the pages show.
#pragma once

#include "io/url.h"

// Fails, giving the hf:// name, if the web URL is the page of a repository, a folder or a file.
bool refuse_hub_page(Text url, Error *error);
