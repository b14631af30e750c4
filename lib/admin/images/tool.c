/* Spawns a program with its output in a pipe. */
#include "admin/images/tool.h"

#include "common/base/quote.h"

#include <spawn.h>
#include <sys/wait.h>

enum { LINE_KEPT = 1500 }; /* Of a longer line, only the end is kept. */

static char **environment_with_path(struct arena *arena, const char *search)
{
    strings variables = {0};
    strings_add(arena, &variables, arena_printf(arena, "PATH=%s", search));
    for (char **variable = environ; variable && *variable; variable++)
        if (!after(*variable, "PATH="))
            strings_add(arena, &variables, *variable);
    char **array = strings_array(arena, &variables);
    if (arena->failed)
        return NULL;
    return array;
}

/* Returns an errno, as posix_spawn does. */
static int start(const char *const *argv, const char *search, int output, pid_t *pid)
{
    cleanup_arena struct arena arena = {0};
    posix_spawn_file_actions_t actions;
    char **environment = environment_with_path(&arena, search);
    if (!environment)
        return ENOMEM;
    int code = posix_spawn_file_actions_init(&actions);
    if (code)
        return code;
    code = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!code)
        code = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    if (!code)
        code = posix_spawn(pid, argv[0], &actions, NULL, (char *const *)argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

/* A registry or a package's name may have chosen part of the line. */
static void show_line(const struct buf *line, sbx_progress *progress, void *context)
{
    cleanup_arena struct arena arena = {0};
    progress(quote_line(&arena, buf_text(line)), context);
}

/* A line that says why the tool gave up becomes the error, so it is not shown as progress too. */
static bool is_fatal(const char *line)
{
    return strstr(line, "level=fatal") || after(line, "fatal: ");
}

static void pass_on_lines(int fd, sbx_progress *progress, void *context, struct buf *last)
{
    cleanup_buf struct buf line = {0};
    char byte;
    while (TEMP_FAILURE_RETRY(read(fd, &byte, 1)) == 1) {
        if (byte != '\n') {
            buf_add_tail(&line, &byte, 1, LINE_KEPT);
            continue;
        }
        if (progress && !is_fatal(buf_text(&line)))
            show_line(&line, progress, context);
        buf_truncate(last, 0);
        buf_puts(last, buf_text(&line));
        buf_truncate(&line, 0);
    }
}

int tool_run(const char *const *argv, const char *search, sbx_progress *progress, void *context,
             struct buf *last)
{
    int ends[2];
    int status = 0;
    pid_t pid;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    cleanup_fd int reader = ends[0];
    int code = start(argv, search, ends[1], &pid);
    fd_close(&ends[1]);
    if (code)
        return fail_with(code);
    pass_on_lines(reader, progress, context, last);
    (void)TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status;
}
