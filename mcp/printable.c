/* Makes what a client or a wrapped server chose safe to put in a log. */
#include "printable.h"

#include "common/base/quote.h"

char *printable(const char *text, size_t size)
{
    struct buf quoted = {0};
    quote_text(&quoted, text, size);
    return buf_take(&quoted);
}
