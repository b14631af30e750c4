/* Fetches an image with skopeo, which knows registries and their logins. */
#include "admin/images/tool.h"
#include "caller/images/store.h"
#include "caller/plan/host_program.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

/* As in Docker, a registry on this machine need not have a certificate. */
static bool is_on_loopback(const char *reference)
{
    for (const char *const *host = WORDS("localhost", "127.0.0.1", "[::1]"); *host; host++) {
        const char *rest = after(reference, *host);
        if (!rest)
            continue;
        /* Without a slash, "localhost:1" is the name and the tag of an image on Docker Hub. */
        if (*rest == '/')
            return true;
        if (*rest == ':' && strchr(rest, '/'))
            return true;
    }
    return false;
}

/* skopeo refuses NAME:TAG@DIGEST. As in Docker, the digest alone then chooses the image. */
static const char *without_needless_tag(struct arena *arena, const char *reference)
{
    const char *digest = strchr(reference, '@');
    if (!digest)
        return reference;
    const char *name = arena_slice(arena, reference, (size_t)(digest - reference));
    /* A colon before the last slash is that of the registry's port. */
    const char *tag = strchr(path_name(name), ':');
    if (!tag)
        return reference;
    return arena_printf(arena, "%.*s%s", (int)(tag - name), name, digest);
}

static int fail_as_skopeo_said(struct arena *arena, const char *reference, const char *last_line,
                               sbx_error **err)
{
    const char *reason = last_line;
    const char *field = strstr(last_line, "msg=");
    if (field)
        reason = after(field, "msg=");
    return fail(err, EIO, "cannot pull %s: %s", reference, quote_line(arena, reason));
}

/* Fills the folder with an OCI layout. */
static int download(const char *reference, struct staging *folder, sbx_progress *progress,
                    void *context, sbx_error **err)
{
    struct arena *arena = &folder->arena;
    cleanup_buf struct buf last_line = {0};
    strings workspaces = likely_workspaces(arena);
    const char *search = trusted_path(arena, &workspaces);
    const char *skopeo = host_program_find(arena, "skopeo", search, &workspaces, err);
    if (!skopeo && errno == ENOENT)
        return fail(err, ENOENT,
                    "cannot start skopeo: it is not on the PATH, outside the current project "
                    "(install the skopeo package)");
    if (!skopeo)
        return -1;

    const char *from = arena_printf(arena, "docker://%s", without_needless_tag(arena, reference));
    const char *to = arena_printf(arena, "oci:%s:image", folder->path);
    const char *last_word = is_on_loopback(reference) ? "--src-tls-verify=false" : NULL;
    int status =
        tool_run(WORDS(skopeo, "copy", from, to, last_word), search, progress, context, &last_line);
    if (status < 0)
        return fail_errno(err, "cannot start %s", skopeo);
    /* If SIGCHLD is ignored the status is lost, but a failed copy leaves no index either. */
    if (status != 0 || !file_exists(folder->fd, "index.json"))
        return fail_as_skopeo_said(arena, reference, buf_text(&last_line), err);
    return 0;
}

int sbx_image_pull(const char *reference, sbx_progress *progress, void *context, sbx_error **err)
{
    cleanup_staging struct staging folder = {.fd = -1};
    if (image_check_name(reference, err) < 0)
        return -1;
    if (staging_begin(&folder, err) < 0)
        return -1;
    if (download(reference, &folder, progress, context, err) < 0)
        return -1;
    return sbx_image_import(folder.path, reference, progress, context, err);
}
