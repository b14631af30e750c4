/* The operator's own HTTPS_PROXY and NO_PROXY. Pure functions. */
#pragma once

#include "common/base/buf.h"
#include "common/base/codec.h"
#include "common/network/host_rules.h"

enum { HTTP_FORBIDDEN = 403, HTTP_METHOD_NOT_ALLOWED = 405, HTTP_PROXY_LOGIN_NEEDED = 407 };
/* The first digit of a status. */
enum { HTTP_SUCCESS_CLASS = 2, HTTP_SERVER_ERROR_CLASS = 5 };

struct proxy {
    const char *host;        /* NULL if there is no proxy. */
    const char *credentials; /* In base64, or NULL. */
    const char *exceptions;
    uint16_t port;
};

codec_function proxy_codec;

/* Either text may be NULL. The error never repeats the URL, which may hold a password. */
int proxy_parse(struct arena *arena, const char *url, const char *exceptions, struct proxy *proxy,
                sbx_error **err);
/* `host` is a name or an address. */
bool proxy_applies(const struct proxy *proxy, const char *host, uint16_t port);
void proxy_request(const struct proxy *proxy, const char *host, uint16_t port, struct buf *out);
/* Adds the header with the proxy's credentials, if it has any. */
void proxy_add_credentials(const struct proxy *proxy, struct buf *out);
