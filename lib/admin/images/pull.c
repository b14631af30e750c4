/* Fetches an image with skopeo, which knows registries and their logins. */
#include "admin/images/tool.h"
#include "caller/images/store.h"
#include "caller/plan/host_program.h"
#include "common/base/file.h"
#include "common/base/quote.h"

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

int sbx_image_pull(const char *reference, sbx_progress *progress, void *context, sbx_error **err)
{
    cleanup_staging struct staging download = {.fd = -1};
    cleanup_buf struct buf last = {0};

    if (image_check_name(reference, err) < 0 || staging_begin(&download, err) < 0)
        return -1;

    strings workspaces = likely_workspaces(&download.arena);
    const char *search = trusted_path(&download.arena, &workspaces);
    const char *skopeo = host_program_find(&download.arena, "skopeo", search, &workspaces, err);
    if (!skopeo && errno == ENOENT)
        return fail(err, ENOENT,
                    "cannot start skopeo: it is not on the PATH, outside the current project "
                    "(install the skopeo package)");
    if (!skopeo)
        return -1;
    const char *argv[] = {skopeo,
                          "copy",
                          arena_printf(&download.arena, "docker://%s", reference),
                          arena_printf(&download.arena, "oci:%s:image", download.path),
                          is_on_loopback(reference) ? "--src-tls-verify=false" : NULL,
                          NULL};
    int status = tool_run(argv, search, progress, context, &last);
    if (status < 0)
        return fail_errno(err, "cannot start %s", skopeo);
    /* If SIGCHLD is ignored the status is lost, but then there is no index either. */
    if (status != 0 || !file_exists(download.fd, "index.json")) {
        const char *reason = strstr(buf_text(&last), "msg=");
        return fail(err, EIO, "cannot pull %s: %s", reference,
                    quote_line(&download.arena, reason ? reason + 4 : buf_text(&last)));
    }
    return sbx_image_import(download.path, reference, progress, context, err);
}
