/* File names that a command chose, made safe to print. */
#pragma once

#include "base/buf.h"
#include "base/text.h"

/* Appends prefix and path, quoted as git does if they hold a control character, a quote or bad
 * UTF-8. */
static inline void quote_path(struct buf *out, const char *prefix, const char *path)
{
    bool plain = utf8_valid(path, strlen(path));
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        plain &= *at >= ' ' && *at != 0x7f && *at != '"' && *at != '\\' &&
                 !(*at == 0xc2 && at[1] < 0xa0);
    buf_printf(out, plain ? "%s%s" : "\"%s", prefix, path);
    for (const unsigned char *at = (const unsigned char *)path; !plain && *at; at++)
        buf_printf(out,
                   *at < ' ' || *at >= 0x7f    ? "\\%03o"
                   : *at == '"' || *at == '\\' ? "\\%c"
                                               : "%c",
                   *at);
    buf_puts(out, plain ? "" : "\"");
}
