/* What the loops of both transports share. */
#include "transport.h"

#include <signal.h>
#include <sys/signalfd.h>

void loop_wait(struct watch *watch)
{
    if (watch->entries.failed)
        out_of_memory();
    /* After a failed poll no descriptor counts as ready, and the next round polls again. */
    (void)watch_wait(watch);
}

int loop_catch_signals(void)
{
    sigset_t set;
    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}
