/* Chooses a shell for a script, and hands it the text: as an argument or, if long, in a file. */
#include "caller/run/script.h"

#include "caller/run/prelude.h"
#include "caller/run/shell_state.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/plan/environment.h"

#include <linux/openat2.h>

/* The kernel limits one argument or variable to 128 KiB. */
#define ARGUMENT_MAX (100 * KIB)

/* `root` is the folder that the sandbox has as its root, or NULL for the host's. */
static bool exists_in_root(const char *root, const char *path)
{
    if (!root)
        return access(path, F_OK) == 0;
    cleanup_fd int folder = open(root, O_PATH | O_CLOEXEC);
    if (folder < 0)
        return false;
    cleanup_fd int file = open_resolved(folder, path, O_PATH, RESOLVE_IN_ROOT);
    return file >= 0;
}

static const char *default_shell(const struct resolved_policy *resolved)
{
    static const char *const bashes[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"};
    /* A VM's own root cannot be looked into from here, and is built with bash. */
    if (resolved_tier(resolved)->has_own_root && !resolved->root)
        return bashes[0];
    for (size_t i = 0; i < COUNT(bashes); i++)
        if (exists_in_root(resolved->root, bashes[i]))
            return bashes[i];
    return "/bin/sh";
}

/*
 * Passes the prelude, and adds what runs it to `text`. It holds the values of variables, so it is
 * never an argument: every user of the host can read those. A variable is quicker than a file.
 */
static int pass_prelude(struct arena *arena, const struct buf *prelude, struct launch *launch,
                        struct buf *text, int *file)
{
    if (prelude->length > ARGUMENT_MAX) {
        *file = memory_file("sbx-prelude", prelude->data, prelude->length);
        if (*file < 0)
            return -1;
        buf_printf(text, ". /proc/self/fd/%d || exit %d; ", SCRIPT_FIRST_FD + SCRIPT_PRELUDE,
                   SBX_STATUS_FAILED);
        return 0;
    }
    const char *variable =
        arena_printf(arena, "__sbx_prelude=unset __sbx_prelude; %s", buf_text(prelude));
    *vec_push(arena, &launch->environment) = variable;
    buf_printf(text, "eval \"$__sbx_prelude\" || exit %d; ", SBX_STATUS_FAILED);
    return 0;
}

static int pass_state(struct arena *arena, const struct buf *prelude, struct launch *launch,
                      struct buf *text, int files[SCRIPT_FILES], sbx_error **err)
{
    if (prelude->failed)
        return fail_memory(err);
    files[SCRIPT_NEW_STATE] = shell_state_open();
    if (files[SCRIPT_NEW_STATE] < 0)
        return fail_errno(err, "cannot make a file for the session's state");
    if (pass_prelude(arena, prelude, launch, text, &files[SCRIPT_PRELUDE]) < 0)
        return fail_errno(err, "cannot hand the session's state to the shell");
    return 0;
}

void script_name_shell(struct arena *arena, const char *shell, struct launch *launch)
{
    if (ends_with(shell, "/bash") && !environment_get(&launch->environment, "SHELL"))
        *vec_push(arena, &launch->environment) = arena_printf(arena, "SHELL=%s", shell);
}

static void set_arguments(struct arena *arena, const struct resolved_policy *resolved,
                          const sbx_command *command, const char *text, struct launch *launch)
{
    const char *shell = command->shell;
    if (!shell)
        shell = default_shell(resolved);
    script_name_shell(arena, shell, launch);
    strings_add(arena, &launch->argv, shell);
    strings_add(arena, &launch->argv, "-c");
    strings_add(arena, &launch->argv, text);
    strings_add(arena, &launch->argv, path_name(shell)); /* The script's $0. */
}

int script_prepare(struct arena *arena, const struct sandbox *sandbox, const sbx_command *command,
                   const struct shell_state *state, struct launch *launch, int files[SCRIPT_FILES],
                   sbx_error **err)
{
    cleanup_buf struct buf text = {0}; /* What follows the shell's -c. */
    if (state) {
        cleanup_buf struct buf prelude = {0};
        prelude_write(arena, &sandbox->plan, state, command, SCRIPT_FIRST_FD + SCRIPT_NEW_STATE,
                      &prelude);
        if (pass_state(arena, &prelude, launch, &text, files, err) < 0)
            return -1;
    }

    const char *first_argument = NULL;
    size_t length = strlen(command->script);
    if (length > ARGUMENT_MAX) {
        files[SCRIPT_TEXT] = memory_file("sbx-script", command->script, length);
        if (files[SCRIPT_TEXT] < 0)
            return fail_errno(err, "cannot hand the script to the shell");
        buf_printf(&text, ". /proc/self/fd/%d", SCRIPT_FIRST_FD + SCRIPT_TEXT);
    } else if (state) {
        /* Under eval, a script's open quote or comment cannot swallow the text that follows. */
        buf_puts(&text, "__sbx_script=$1; shift; eval \"$__sbx_script\"");
        first_argument = command->script;
    } else {
        buf_puts(&text, command->script);
    }
    if (state)
        buf_puts(&text, "; { __sbx_end \"$?\"; } 2>&-; exit \"$__sbx_status\"");
    if (text.failed)
        return fail_memory(err);

    set_arguments(arena, &sandbox->pool->resolved, command, buf_text(&text), launch);
    if (first_argument)
        strings_add(arena, &launch->argv, first_argument);
    return 0;
}
