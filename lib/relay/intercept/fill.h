/* Puts secrets in place of their placeholders, in a request's fields. */
#pragma once

#include "common/network/interception.h"
#include "relay/http_fields.h"

/* Adds the name of each secret that it has put in to `names`. */
void fill_field(struct arena *arena, const struct secret *secret, struct http_field *field,
                strings *names);
