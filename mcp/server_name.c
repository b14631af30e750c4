/* Serves the server's socket in the rounds of its loop. */
#include "server_name.h"

#include <signal.h>

void name_prepare(const struct server_name *name, struct watch *watch)
{
    if (name->live)
        watch_add(watch, sbx_live_fd(name->live), POLLIN);
}

bool name_step(struct server_name *name, const struct watch *watch)
{
    if (!name->live || !watch_got(watch, sbx_live_fd(name->live)))
        return false;
    /* Each transport knows how to end on this signal. A second one would hurry it. */
    if (!sbx_live_step(name->live) && !name->is_stopping) {
        name->is_stopping = true;
        kill(getpid(), SIGTERM);
    }
    return true;
}
