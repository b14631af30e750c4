/* The head of an HTTP/1 request, read as the most lenient server would read it. */
#pragma once

#include "relay/hello_verdict.h"

/* With HELLO_OTHER_HOST, `other` is the name that was found, or "" if the head cannot be read. */
enum hello http_head_inspect(const uint8_t *data, size_t size, const char *expected,
                             char other[HOST_NAME_SIZE]);
/* Whether a server might still be skipping blanks or reading a request line after these bytes. */
bool http_head_has_begun(const uint8_t *data, size_t size);

enum { HTTP_VERSION_FOUND = 6 };

/* Searches a stream for a blank and "HTTP/". Start with 0, and pass in the last result. */
size_t http_version_match(size_t matched, uint8_t byte);
