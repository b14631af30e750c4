/* Starts and ends the process of a sandbox's keeper. */
#include "caller/run/keeper_process.h"

#include "caller/run/embedded_program.h"
#include "common/base/proc.h"

#include <sys/socket.h>
#include <sys/wait.h>

extern const char data_keeper[];
extern const size_t data_keeper_size;

static struct embedded_program keeper_program(void)
{
    return (struct embedded_program){
        .name = "sbx-keeper",
        .role = "the sandbox's keeper",
        .code = data_keeper,
        .size = data_keeper_size,
        .size_advice = "raise that, and limit the command with --ulimit fsize=BYTES",
    };
}

int keeper_open(sbx_error **err)
{
    struct embedded_program embedded = keeper_program();
    return embedded_open(&embedded, err);
}

int keeper_spawn(int executable, struct keeper_process *keeper, sbx_error **err)
{
    struct embedded_program embedded = keeper_program();
    int pair[2];
    if (channel_pair(pair) < 0)
        return fail_errno(err, "cannot make a channel to the sandbox's keeper");
    cleanup_fd int keepers_end = pair[1];
    keeper->channel.fd = pair[0];
    return embedded_spawn(&embedded, executable, keepers_end, &keeper->pid, &keeper->pidfd, err);
}

void keeper_dismiss(struct keeper_process *keeper)
{
    /* Closing alone would not do: a child of the caller may hold a copy of the socket. */
    if (keeper->channel.fd >= 0)
        shutdown(keeper->channel.fd, SHUT_RDWR);
    channel_close(&keeper->channel);
    if (keeper->pidfd >= 0)
        process_reap(keeper->pidfd);
    else if (keeper->pid)
        (void)TEMP_FAILURE_RETRY(waitpid(keeper->pid, NULL, 0));
    keeper->pid = 0;
    fd_close(&keeper->pidfd);
}
