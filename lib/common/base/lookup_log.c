/* Each thread's listener for lookups. */
#include "common/base/lookup_log.h"

#include <errno.h>
#include <stddef.h>

static _Thread_local lookup_listener *own_listener;
static _Thread_local void *own_context;

void lookup_log_listen(lookup_listener *listener, void *context)
{
    own_listener = listener;
    own_context = context;
}

/* What the listener itself looks at is not noted. */
void lookup_note(int dir, const char *path, enum lookup_kind kind)
{
    lookup_listener *listener = own_listener;
    if (!listener)
        return;
    int saved = errno;
    own_listener = NULL;
    listener(own_context, dir, path, kind);
    own_listener = listener;
    errno = saved;
}
