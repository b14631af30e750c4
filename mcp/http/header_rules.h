/* Who may ask, and whether a request's headers fit its body. Pure functions. */
#pragma once

#include "../revision.h"

/* Each is NULL if the request lacks it. */
struct mcp_headers {
    const char *version, *method, *name;
};

/* Against DNS rebinding, a Host must be an address, localhost, or a name that is listed. */
bool host_allowed(const char *host, const char *listed);
/* Against requests from other web sites, an Origin must be the Host itself, or listed. */
bool origin_allowed(const char *origin, const char *host, const char *listed);
/* The revision that a POST is in, or -1 with *refusal set to the response. */
int headers_check(const struct mcp_headers *headers, json_object *message, json_object **refusal);
