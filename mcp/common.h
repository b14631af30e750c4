/* What every part of sbx-mcp uses: the public header, the base helpers, and one rule for memory. */
#pragma once

#include "common/base/buf.h"
#include "common/base/clock.h"

#include <sandbox/sandbox.h>

/* Without memory the server cannot answer, so it exits. Its sandboxes end with it. */
static inline _Noreturn void out_of_memory(void)
{
    fputs("sbx-mcp: out of memory\n", stderr);
    _Exit(SBX_STATUS_FAILED);
}

/* Returns `pointer`, or exits if an allocation has left it NULL. */
static inline void *must(void *pointer)
{
    if (!pointer)
        out_of_memory();
    return pointer;
}

static inline void must_add(struct buf *buf, const void *data, size_t size)
{
    buf_add(buf, data, size);
    if (buf->failed)
        out_of_memory();
}

/*
 * For an error that the public API returned. The program has its own copy of common/, whose
 * cleanup_error would not recognize the library's static out-of-memory error, and would free it.
 */
static inline void release_api_error(sbx_error **error)
{
    sbx_error_free(*error);
}

#define cleanup_api_error __attribute__((cleanup(release_api_error)))
