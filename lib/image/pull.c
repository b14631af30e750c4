/* Fetches an image with skopeo, which knows registries and their logins. */
#include "base/file.h"
#include "image/store.h"

#include <sandbox/sandbox.h>
#include <spawn.h>
#include <sys/wait.h>

/* As in Docker, a registry on this machine need not have a certificate. */
static bool is_on_loopback(const char *reference)
{
    for (const char *const *host = WORDS("localhost", "127.0.0.1", "[::1]"); *host; host++) {
        const char *rest = after(reference, *host);
        if (rest && (*rest == '/' || (*rest == ':' && strchr(rest, '/'))))
            return true;
    }
    return false;
}

static int start_skopeo(const char *const *argv, int output, pid_t *pid)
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

static void relay_lines(int fd, sbx_progress *progress, void *context, struct buf *last)
{
    cleanup_buf struct buf line = {0};
    for (char byte; TEMP_FAILURE_RETRY(read(fd, &byte, 1)) == 1;) {
        if (byte != '\n') {
            buf_add_tail(&line, &byte, 1, 1500);
            continue;
        }
        if (progress && !strstr(buf_text(&line), "level=fatal"))
            progress(buf_text(&line), context);
        buf_truncate(last, 0);
        buf_puts(last, buf_text(&line));
        buf_truncate(&line, 0);
    }
}

int sbx_image_pull(const char *reference, sbx_progress *progress, void *context, sbx_error **err)
{
    cleanup_staging struct staging download = {.fd = -1};
    cleanup_buf struct buf last = {0};
    int ends[2], status = 0;
    pid_t pid;
    if (image_check_name(reference, err) < 0 || staging_begin(&download, err) < 0)
        return -1;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "cannot start skopeo");
    cleanup_fd int reader = ends[0];
    const char *argv[] = {"skopeo",
                          "copy",
                          arena_printf(&download.arena, "docker://%s", reference),
                          arena_printf(&download.arena, "oci:%s:image", download.path),
                          is_on_loopback(reference) ? "--src-tls-verify=false" : NULL,
                          NULL};
    int started = start_skopeo(argv, ends[1], &pid);
    fd_close(&ends[1]);
    if (started < 0) {
        error_set_errno(err, "cannot start skopeo");
        return fail_advice(err, "install the skopeo package");
    }
    relay_lines(reader, progress, context, &last);
    /* If SIGCHLD is ignored the status is lost, but then there is no index either. */
    (void)TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (status != 0 || !file_exists(download.fd, "index.json")) {
        const char *reason = strstr(buf_text(&last), "msg=");
        return fail(err, EIO, "cannot pull %s: %s", reference,
                    reason ? reason + 4 : buf_text(&last));
    }
    return sbx_image_import(download.path, reference, progress, context, err);
}
