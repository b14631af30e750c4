/* Checks that a live sandbox is what the caller of sbx-sh takes it for. */
#include "caller/live/live.h"
#include "common/base/file.h"
#include "common/base/quote.h"

static bool is_same_file(struct arena *arena, const char *started_from,
                         const struct live_request *request)
{
    const char *given = request->caller.policy_file;
    const char *path = path_clean(arena, request->workdir, given);
    if (equal(path_real_so_far(arena, path), path_real_so_far(arena, started_from)))
        return true;
    /* After a `cd`, a relative name leads nowhere, and still means the file of the first call. */
    if (*given == '/' || file_exists(AT_FDCWD, path))
        return false;
    return ends_with(started_from, path_clean(arena, "/", given));
}

static int check_policy(struct arena *arena, const sbx_live *live,
                        const struct live_request *request, sbx_error **err)
{
    if (!request->caller.policy_file)
        return 0;
    each (file, live->pool->resolved.settings.policy_files)
        if (is_same_file(arena, *file, request))
            return 0;
    return fail(err, EINVAL,
                "nothing was run, because the sandbox %s was not started from SBX_POLICY, %s (give "
                "SBX_SESSION another name, or run sbx-ctl stop %s)",
                live->name, quote_word(arena, request->caller.policy_file), live->name);
}

/* Elsewhere the sandbox has no folder of that name, or one of its own, as with /tmp and the home.
 */
static bool shows_hosts_folder(struct arena *arena, const sbx_live *live, const char *folder)
{
    const struct resolved_policy *resolved = pool_newest(live->pool);
    if (resolved->workspace && path_within(folder, resolved->workspace))
        return true;
    each (volume, resolved->settings.volumes)
        if (path_within(folder, volume->target) &&
            equal(path_real(arena, volume->source), volume->target))
            return true;
    return !resolved->root && root_shows_whole(folder);
}

static const char *workspace_in_words(struct arena *arena, const sbx_live *live)
{
    const char *workspace = live->pool->resolved.workspace;
    if (!workspace)
        return "which has no workspace";
    return arena_printf(arena, "whose workspace is %s", quote_word(arena, workspace));
}

int shell_check(const sbx_live *live, const struct live_request *request, bool *is_elsewhere,
                sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    if (!request->caller.is_shell)
        return 0;
    if (!request->workdir)
        return fail(err, EBADMSG, "the script came without its directory");
    if (check_policy(&arena, live, request, err) < 0)
        return -1;
    *is_elsewhere = !shows_hosts_folder(&arena, live, request->workdir);
    if (arena.failed)
        return fail_memory(err);
    /* An agent that follows `cd` gets back only by another script, so that has to run. */
    if (!*is_elsewhere || request->caller.follows_cd)
        return 0;
    return fail(err, EINVAL,
                "nothing was run, because %s is outside the sandbox %s, %s (call sbx-sh from the "
                "workspace, or give SBX_SESSION another name)",
                quote_word(&arena, request->workdir), live->name, workspace_in_words(&arena, live));
}

const char *shell_elsewhere_note(struct arena *arena, const sbx_live *live)
{
    return arena_printf(arena,
                        "the script's first directory is not the host's: what is written there "
                        "stays in the sandbox %s, %s (cd back to the workspace)",
                        live->name, workspace_in_words(arena, live));
}
