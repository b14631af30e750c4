/* Writes out the AppArmor profile of packaging/apparmor.in for the program that is running. */
#include "init/apparmor_advice.h"

#include "common/base/path.h"
#include "common/base/text.h"

#include <inttypes.h>

#define CAUSE "AppArmor restricts user namespaces"
#define SYSCTL "set the sysctl kernel.apparmor_restrict_unprivileged_userns to 0"

/* The advice must fit into an error's message, since a command that is cut short would mislead. */
enum { PATTERN_MAX = 1200 };

/* Any byte that a shell, a terminal or AppArmor might act on becomes one of AppArmor's escapes. */
static const char *escape(struct arena *arena, const char *path)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-";
    cleanup_buf struct buf text = {0};
    for (const char *at = path; *at; at++) {
        if (strchr(plain, *at))
            buf_add(&text, at, 1);
        else
            buf_printf(&text, "\\%03o", (unsigned char)*at);
    }
    if (text.failed)
        return NULL;
    return arena_copy(arena, buf_text(&text));
}

/* The doctor is one program and speaks for the others, so one profile covers a folder's three. */
static const char *pattern_for(struct arena *arena, const char *program)
{
    if (index_of(WORDS("sbx-run", "sbx-mcp", "sbx-ctl"), path_name(program)) < 0)
        return escape(arena, program);
    const char *folder = escape(arena, path_parent(arena, program));
    if (!folder)
        return NULL;
    return arena_printf(arena, "%s/sbx-{run,mcp,ctl}", folder);
}

const char *apparmor_advice(struct arena *arena, const char *program)
{
    const char *pattern = NULL;
    if (program)
        pattern = pattern_for(arena, program);
    if (!pattern || *pattern != '/' || strlen(pattern) > PATTERN_MAX)
        return CAUSE ": give this program a profile with the rule userns, or " SYSCTL;
    /* Each place has a profile of its own, so that loading one does not replace another. */
    const char *name = arena_printf(arena, "sbx-%016" PRIx64, text_hash(pattern));
    return arena_printf(arena,
                        CAUSE
                        ": allow them for this program with `printf '%%s\\n' 'abi <abi/4.0>,' "
                        "'profile %s \"%s\" flags=(unconfined) { userns, }' | sudo tee "
                        "/etc/apparmor.d/%s && sudo apparmor_parser -r /etc/apparmor.d/%s`, "
                        "or for all programs, " SYSCTL,
                        name, pattern, name, name);
}
