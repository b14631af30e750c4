/* Spawns a program with its output in a pipe. */
#include "image/tool.h"

#include <spawn.h>
#include <sys/wait.h>

static int start(const char *const *argv, int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    int code = posix_spawn_file_actions_init(&actions);
    if (code)
        return errno = code, -1;
    if (!(code = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)) &&
        !(code = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO)))
        code = posix_spawnp(pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return code ? (errno = code, -1) : 0;
}

/* A line that says why the tool gave up becomes the error, so it is no progress. */
static void relay_lines(int fd, sbx_progress *progress, void *context, struct buf *last)
{
    cleanup_buf struct buf line = {0};
    for (char byte; TEMP_FAILURE_RETRY(read(fd, &byte, 1)) == 1;) {
        if (byte != '\n') {
            buf_add_tail(&line, &byte, 1, 1500);
            continue;
        }
        if (progress && !strstr(buf_text(&line), "level=fatal") &&
            !after(buf_text(&line), "fatal: "))
            progress(buf_text(&line), context);
        buf_truncate(last, 0);
        buf_puts(last, buf_text(&line));
        buf_truncate(&line, 0);
    }
}

int tool_run(const char *const *argv, sbx_progress *progress, void *context, struct buf *last)
{
    int ends[2], status = 0;
    pid_t pid;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    cleanup_fd int reader = ends[0];
    int started = start(argv, ends[1], &pid);
    fd_close(&ends[1]);
    if (started < 0)
        return -1;
    relay_lines(reader, progress, context, last);
    (void)TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status;
}
