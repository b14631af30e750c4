/*
 * Starts the relay, talks to it, and kills it.
 *
 * The relay is this executable run afresh, so it has none of the keeper's memory, where commands'
 * environments lie. It gets three descriptors, and confines itself.
 */
#include "keeper/network/relay_process.h"

#include "keeper/network/relay_reports.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A relay with this much left unread has stopped reading. */
#define QUEUED_ORDERS_MAX (4 * MIB)

/* The relay's ends, in the order of their numbers there. */
struct relay_ends {
    int orders, reports, receipts;
};

static void relay_ends_close(struct relay_ends *ends)
{
    fd_close(&ends->orders);
    fd_close(&ends->reports);
    fd_close(&ends->receipts);
}

static int make_links(struct relay_process *relay, struct relay_ends *ends)
{
    int pair[2];
    if (channel_pair(pair) < 0)
        return -1;
    relay->orders.fd = pair[0];
    ends->orders = pair[1];
    /* Otherwise the relay could send a socket back whose closing blocks the keeper. */
    if (shutdown(relay->orders.fd, SHUT_RD) < 0)
        return -1;

    if (pipe2(pair, O_CLOEXEC) < 0)
        return -1;
    relay->reports = pair[0];
    ends->reports = pair[1];
    if (fcntl(relay->reports, F_SETFL, O_NONBLOCK) < 0)
        return -1;

    if (pipe2(pair, O_CLOEXEC) < 0)
        return -1;
    ends->receipts = pair[0];
    relay->receipts = pair[1];
    return fcntl(relay->receipts, F_SETFL, O_NONBLOCK);
}

/* Leaves `sources` at the numbers from 0 up, and marks every other descriptor close-on-exec. */
static int arrange_descriptors(int sources[RELAY_FIRST_FREE_FD])
{
    for (int number = 0; number < RELAY_FIRST_FREE_FD; number++) {
        sources[number] = fcntl(sources[number], F_DUPFD_CLOEXEC, RELAY_FIRST_FREE_FD);
        if (sources[number] < 0)
            return -1;
    }
    for (int number = 0; number < RELAY_FIRST_FREE_FD; number++)
        if (dup3(sources[number], number, 0) < 0)
            return -1;
    return close_range(RELAY_FIRST_FREE_FD, INT_MAX, CLOSE_RANGE_CLOEXEC);
}

/* Runs in the child, and returns only if it fails. `reports` then says where the pipe is. */
static void execute_relay(const char *path, const struct relay_ends *ends, int *reports)
{
    char *argv[] = {(char *)RELAY_NAME, NULL};
    char *environment[] = {NULL};
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return;
    int sources[] = {null, null, null, ends->orders, ends->reports, ends->receipts};
    int arranged = arrange_descriptors(sources);
    *reports = sources[RELAY_REPORTS_FD];
    if (arranged < 0)
        return;
    int executable = open(path, O_PATH | O_CLOEXEC);
    if (executable >= 0)
        fexecve(executable, argv, environment);
}

static _Noreturn void become_relay(const char *path, const struct relay_ends *ends)
{
    int reports = ends->reports;
    execute_relay(path, ends, &reports);
    struct relay_report report = {.type = REPORT_FAILURE, .failure = {STEP_SETUP, errno}};
    (void)!write(reports, &report, sizeof report);
    _exit(EXIT_FAILURE);
}

static int spawn(struct relay_process *relay, const char *executable)
{
    __attribute__((cleanup(relay_ends_close))) struct relay_ends ends = {-1, -1, -1};
    if (make_links(relay, &ends) < 0)
        return -1;
    pid_t pid = fork();
    if (pid < 0)
        return -1;
    if (pid == 0)
        become_relay(executable, &ends);
    relay->pid = pid;
    return 0;
}

void relay_process_spawn(struct relay_process *relay, const char *executable)
{
    if (!relay->pid && !relay->error && spawn(relay, executable) < 0)
        relay->error = errno;
}

void relay_process_start(struct relay_process *relay, const char *executable, int settings_file,
                         int trust_file)
{
    int files[] = {settings_file, trust_file};
    struct outgoing setup = {.type = RELAY_SETUP, .fds = files};
    while (setup.fd_count < COUNT(files) && files[setup.fd_count] >= 0)
        setup.fd_count++;
    relay_process_spawn(relay, executable);
    relay_process_order(relay, &setup);
}

void relay_process_order(struct relay_process *relay, const struct outgoing *order)
{
    if (relay->error || relay->orders.fd < 0)
        return;
    if (relay->orders.out.length > QUEUED_ORDERS_MAX)
        relay->error = ENOBUFS;
    else if (channel_post(&relay->orders, order) < 0)
        relay->error = errno;
}

void relay_process_set_rules(struct relay_process *relay, const host_rules *rules)
{
    relay_process_order(
        relay, &(struct outgoing){.type = RELAY_RULES, .codec = host_rules_codec, .data = rules});
}

void relay_process_watch(const struct relay_process *relay, struct watch *watch)
{
    watch_add(watch, relay->reports, POLLIN);
    if (relay->orders.out.length)
        watch_add(watch, relay->orders.fd, POLLOUT);
}

void relay_process_flush(struct relay_process *relay)
{
    if (channel_flush(&relay->orders) < 0)
        relay->error = errno;
}

int relay_process_receive(struct relay_process *relay, struct relay_report *report)
{
    ssize_t got = read(relay->reports, report, sizeof *report);
    if (got < 0 && errno == EAGAIN)
        return 0;
    if (got != sizeof *report || !report_is_valid(report))
        return -1;
    return 1;
}

void relay_process_send_receipt(struct relay_process *relay)
{
    if (relay->receipts >= 0 && write(relay->receipts, "", 1) < 0)
        relay->error = errno;
}

void relay_process_kill(struct relay_process *relay)
{
    /* A relay that cannot be killed must not be waited for. */
    if (relay->pid && kill(relay->pid, SIGKILL) < 0)
        relay->pid = 0;
    channel_close(&relay->orders);
    fd_close(&relay->reports);
    fd_close(&relay->receipts);
}

void relay_process_reap(struct relay_process *relay, bool wait)
{
    if (!relay->pid)
        return;
    if (TEMP_FAILURE_RETRY(waitpid(relay->pid, NULL, wait ? 0 : WNOHANG)) != 0)
        relay->pid = 0;
}
