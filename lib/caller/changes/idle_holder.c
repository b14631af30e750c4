/* The FIFO through which a changes folder is asked for. */
#include "caller/changes/idle_holder.h"

#include "caller/changes/changes.h"
#include "common/base/watch.h"

/* A holder that takes longer is stopped. The folder then counts as in use. */
#define PATIENCE (2 * SECOND)

/* With both ends in one descriptor, no open waits and no write raises SIGPIPE. */
static int open_fifo(int folder, int access)
{
    struct stat status;
    cleanup_fd int fifo =
        openat(folder, CHANGES_IDLE, access | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fifo < 0 || fstat(fifo, &status) < 0)
        return -1;
    if (!S_ISFIFO(status.st_mode))
        return fail_with(EINVAL);
    return fd_take(&fifo);
}

/* A new FIFO each time, since an earlier holder may still be closing its own. */
int idle_holder_begin(int folder)
{
    if (unlinkat(folder, CHANGES_IDLE, 0) < 0 && errno != ENOENT)
        return -1;
    if (mkfifoat(folder, CHANGES_IDLE, 0600) < 0)
        return -1;
    return open_fifo(folder, O_RDWR);
}

/* If the FIFO is full, its holder has been asked already. */
void idle_holder_wake(int fifo)
{
    (void)!write(fifo, "", 1);
}

void idle_holder_dismiss(int folder)
{
    /* This fails if the FIFO has no reader. */
    cleanup_fd int writer = open_fifo(folder, O_WRONLY);
    if (writer < 0)
        return;
    int both_ends = open_fifo(folder, O_RDWR);
    idle_holder_wake(both_ends);
    fd_close(&both_ends);
    (void)fd_ready(writer, POLLERR, PATIENCE);
}
