/* Loads the libraries for TLS, HTTP and compression. */
#include "relay/intercept/libraries.h"

#include "common/base/nettle_calls.h"

struct tls_calls tls_library;
struct http_calls http_library;
struct zlib_calls zlib_library;

int libraries_load(void)
{
    /* Each minor release of http-parser has structures of its own. */
    char parser[48];
    snprintf(parser, sizeof parser, "libhttp_parser.so.%d.%d", HTTP_PARSER_VERSION_MAJOR,
             HTTP_PARSER_VERSION_MINOR);
    const char *const tls_names[] = {TLS_FUNCTIONS(DYNAMIC_NAME) NULL};
    const char *const http_names[] = {HTTP_FUNCTIONS(DYNAMIC_NAME) NULL};
    const char *const zlib_names[] = {ZLIB_FUNCTIONS(DYNAMIC_NAME) NULL};
    if (dynamic_load("libgnutls.so.30", tls_names, &tls_library, NULL) < 0)
        return -1;
    if (dynamic_load(parser, http_names, &http_library, NULL) < 0)
        return -1;
    if (!nettle_calls_load(NULL))
        return -1;
    return dynamic_load("libz.so.1", zlib_names, &zlib_library, NULL);
}
