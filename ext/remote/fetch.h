// A request for a small whole answer, such as an API call or a page of a listing.
#pragma once

#include "remote/client.h"
#include "remote/request.h"

// Follows redirects, and retries what may pass. True if that ends in an answer, even a refusal:
// look at its status. Free the response in either case. For the connection's thread.
bool http_fetch(Client *client, const Request *request, Response *response, Error *error);
