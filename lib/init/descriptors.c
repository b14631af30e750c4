/* Moves init's descriptors out of a command's way, and the command's into place. */
#include "init/descriptors.h"

#include <sys/ioctl.h>
#include <sys/resource.h>

/* Init needs room for this many of its own above the command's highest number. */
enum { OWN_DESCRIPTORS = 6 };

static bool is_taken_earlier(const struct launch *launch, const struct passed_fd *passed)
{
    for (const struct passed_fd *earlier = launch->fds.items; earlier < passed; earlier++)
        if (earlier->number == passed->number)
            return true;
    return false;
}

int descriptors_check(const struct launch *launch, const struct message *message, sbx_error **err)
{
    struct rlimit limit;
    if (launch->fds.count != message->fd_count)
        return fail(err, EBADMSG, "the command came without its descriptors");
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return fail_errno(err, "cannot read the limit on descriptors");
    each (passed, launch->fds) {
        if ((rlim_t)passed->number + message->fd_count + OWN_DESCRIPTORS > limit.rlim_cur)
            return fail(err, EMFILE,
                        "cannot pass descriptor %d: it is too near the limit of %llu (use a lower "
                        "number, or raise ulimit -n)",
                        passed->number, (unsigned long long)limit.rlim_cur);
        if (is_taken_earlier(launch, passed))
            return fail(err, EBUSY,
                        "cannot pass descriptor %d: sbx needs that number for the script (give "
                        "--keep-fd a lower one)",
                        passed->number);
    }
    return 0;
}

/* gVisor has no TIOCGPTPEER. */
static int open_slave_by_name(int master)
{
    char path[32];
    unsigned number;
    if (ioctl(master, TIOCGPTN, &number) < 0)
        return -1;
    snprintf(path, sizeof path, "/dev/pts/%u", number);
    return open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

int descriptors_open_terminal(const struct launch *launch, struct terminal *terminal)
{
    struct winsize size = {.ws_row = launch->rows, .ws_col = launch->columns};
    int locked = 0;
    terminal->master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal->master < 0)
        return -1;
    if (ioctl(terminal->master, TIOCSPTLCK, &locked) < 0)
        return -1;
    if (ioctl(terminal->master, TIOCSWINSZ, &size) < 0)
        return -1;
    terminal->slave = ioctl(terminal->master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (terminal->slave < 0 && errno == ENOTTY)
        terminal->slave = open_slave_by_name(terminal->master);
    if (terminal->slave < 0)
        return -1;
    return 0;
}

static int highest_number(const struct launch *launch)
{
    int highest = STDERR_FILENO;
    each (passed, launch->fds)
        if (passed->number > highest)
            highest = passed->number;
    return highest;
}

/* Renumbers those of `fds` that are open, and not above `highest`. */
static int lift_above(int *fds, size_t count, int highest)
{
    for (size_t i = 0; i < count; i++) {
        if (fds[i] < 0 || fds[i] > highest)
            continue;
        int lifted = fcntl(fds[i], F_DUPFD_CLOEXEC, highest + 1);
        if (lifted < 0)
            return -1;
        close(fds[i]);
        fds[i] = lifted;
    }
    return 0;
}

static int make_room(struct inside *inside, struct message *message, struct terminal *terminal,
                     int highest)
{
    /* Descriptors of the keeper's next message may have arrived already. */
    struct buf *arrived = &inside->keeper.in_fds;
    const struct {
        int *fds;
        size_t count;
    } groups[] = {
        {&inside->keeper.fd, 1},
        {&inside->oom_score, 1},
        {&inside->children, 1},
        {&terminal->master, 1},
        {&terminal->slave, 1},
        {message->fds, message->fd_count},
        {inside->handover.items, inside->handover.count},
        {(int *)(void *)arrived->data, arrived->length / sizeof(int)},
    };
    for (size_t i = 0; i < COUNT(groups); i++)
        if (lift_above(groups[i].fds, groups[i].count, highest) < 0)
            return -1;
    return 0;
}

static int place_terminal(int slave)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (dup2(slave, stream) < 0)
            return -1;
    return 0;
}

int descriptors_place(struct inside *inside, const struct launch *launch, struct message *message,
                      struct terminal *terminal)
{
    if (make_room(inside, message, terminal, highest_number(launch)) < 0)
        return -1;
    if (terminal->slave >= 0 && place_terminal(terminal->slave) < 0)
        return -1;
    for (size_t i = 0; i < launch->fds.count; i++)
        if (dup2(message->fds[i], launch->fds.items[i].number) < 0)
            return -1;
    return 0;
}

/* Only the descriptors that were placed lack close-on-exec. */
static void close_if_placed(int fd)
{
    if (fcntl(fd, F_GETFD) == 0)
        close(fd);
}

void descriptors_clear(const struct launch *launch)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        close_if_placed(stream);
    each (passed, launch->fds)
        close_if_placed(passed->number);
}
