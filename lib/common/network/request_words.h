/* Says why a request was refused, in the 403 and in the violation. */
#pragma once

#include "common/network/relay_protocol.h"

/* Copies what fits of a command's text, with "?" for each byte that a shell or a reader could act
 * on. */
void request_word_copy(char *field, size_t size, const char *text, size_t length);
/* Whether request_word_copy could have made `field`. */
bool request_word_is_valid(const char *field, size_t size);
/* What follows the host's name, for one of the TROUBLE_ kinds. */
const char *trouble_words(enum proxy_trouble kind);
const char *request_refusal_words(struct arena *arena, const struct relay_request *request);
