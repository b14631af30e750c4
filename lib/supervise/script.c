/*
 * The state is shell text that the session's own shell wrote and will read, inside the sandbox.
 * Nothing here interprets it.
 */
#include "supervise/script.h"

#include "base/file.h"
#include "base/path.h"
#include "policy/environment.h"

#include <linux/openat2.h>

/* One argument is limited to 128 KiB. */
#define ARGUMENT_MAX (100 * KIB)
#define STATE_MAX MIB
#define STATE_END "\n#end\n"

static const char *choose_shell(const struct basis *basis)
{
    static const char *const shells[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"};
    if (basis->vm.folder && !basis->root)
        return shells[0];
    cleanup_fd int root = basis->root ? open(basis->root, O_PATH | O_CLOEXEC) : -1;
    for (size_t i = 0; i < COUNT(shells); i++) {
        cleanup_fd int file =
            root < 0 ? -1 : open_resolved(root, shells[i], O_PATH, RESOLVE_IN_ROOT);
        if (basis->root ? file >= 0 : access(shells[i], F_OK) == 0)
            return shells[i];
    }
    return "/bin/sh";
}

static void add_quoted(struct buf *text, const char *word)
{
    buf_puts(text, "'");
    for (; *word; word++)
        *word == '\'' ? buf_puts(text, "'\\''") : buf_add(text, word, 1);
    buf_puts(text, "'");
}

/* The variables of this one call are put back as they were before the state is written. */
static void add_prelude(struct buf *text, const sbx_command *command)
{
    cleanup_buf struct buf undo = {0};
    each (variable, command->environment) {
        int length = (int)strcspn(*variable, "=");
        size_t n = (size_t)(variable - command->environment.items);
        buf_printf(text, "__sbx_set%zu=${%.*s+y} __sbx_old%zu=${%.*s-}; export ", n, length,
                   *variable, n, length, *variable);
        add_quoted(text, *variable);
        buf_puts(text, "; ");
        buf_printf(&undo, "%.*s=$__sbx_old%zu; [ \"$__sbx_set%zu\" ] || unset %.*s; ", length,
                   *variable, n, n, length, *variable);
    }
    /* Undoing can be fatal, for a variable that became read-only. Only then is a subshell worth it.
     */
    buf_printf(text,
               "__sbx_save() { %c set +eux; command unset SHLVL _; %sexport __sbx_pwd=\"$PWD\"; "
               "export -p; "
               "printf '%%s\\n' 'cd -- \"$__sbx_pwd\"; unset __sbx_pwd' '#end'; %c "
               "1<>/proc/self/fd/%d; }; "
               "trap '{ __sbx_save; } 2>&-' EXIT; ",
               undo.length ? '(' : '{', buf_text(&undo), undo.length ? ')' : '}',
               SCRIPT_FIRST_FD + SCRIPT_NEW_STATE);
    if (command->workdir) {
        buf_puts(text, "cd -- ");
        add_quoted(text, command->workdir);
        buf_puts(text, " || exit; ");
    }
    text->failed |= undo.failed;
}

static int open_new_state(int *file)
{
    *file = memory_file("sbx-state", "", 0);
    if (*file < 0 || ftruncate(*file, STATE_MAX) < 0)
        return -1;
    return fcntl(*file, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL);
}

/* A variable is quicker than a file, and unlike an argument is not shown to the host's users. */
static int pass_old_state(struct arena *arena, struct sandbox *sandbox, struct launch *launch,
                          struct buf *text, int *file)
{
    const struct buf *state = &sandbox->shell_state;
    /* The state has every variable, so one that a script unset stays unset. */
    launch->environment = (strings){0};
    each (variable, sandbox->plan.environment)
        if (!state->length || after(*variable, "LANG=") || after(*variable, "PATH="))
            *vec_push(arena, &launch->environment) = *variable;
    if (state->length > ARGUMENT_MAX) {
        buf_printf(text, ". /proc/self/fd/%d 2>&-; ", SCRIPT_FIRST_FD + SCRIPT_OLD_STATE);
        return *file = memory_file("sbx-state", state->data, state->length);
    }
    if (state->length) {
        *vec_push(arena, &launch->environment) =
            arena_printf(arena, "__sbx_state=unset __sbx_state; %s", state->data);
        buf_puts(text, "eval \"$__sbx_state\" 2>&-; ");
    }
    return 0;
}

int script_prepare(struct arena *arena, struct sandbox *sandbox, const sbx_command *command,
                   struct launch *launch, int files[SCRIPT_FILES], sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    bool lasting = sandbox->plan.lasting, is_long = strlen(command->script) > ARGUMENT_MAX;
    const char *shell = command->shell ? command->shell : choose_shell(&sandbox->pool->basis);
    if ((is_long && (files[SCRIPT_TEXT] = memory_file("sbx-script", command->script,
                                                      strlen(command->script))) < 0) ||
        (lasting && open_new_state(&files[SCRIPT_NEW_STATE]) < 0))
        return fail_errno(err, "cannot hand the script to the shell");
    if (lasting) {
        pthread_mutex_lock(&sandbox->lock);
        int passed = pass_old_state(arena, sandbox, launch, &text, &files[SCRIPT_OLD_STATE]);
        pthread_mutex_unlock(&sandbox->lock);
        if (passed < 0)
            return fail_errno(err, "cannot hand the session's state to the shell");
        launch->workdir = sandbox->plan.workdir;
        add_prelude(&text, command);
    }
    if (is_long)
        buf_printf(&text, ". /proc/self/fd/%d", SCRIPT_FIRST_FD + SCRIPT_TEXT);
    else
        buf_puts(&text, lasting ? "eval \"shift; $1\"" : command->script);
    /* A script may set its own trap. */
    if (lasting)
        buf_puts(&text, "; { __sbx_status=$?; set +eux; __sbx_save; __sbx_save() { :; }; } "
                        "2>&-; exit \"$__sbx_status\"");

    const char *words[] = {shell, "-c", buf_text(&text), path_name(shell), command->script};
    for (size_t i = 0; i < (lasting && !is_long ? 5U : 4U); i++)
        strings_add(arena, &launch->argv, words[i]);
    return text.failed ? fail_memory(err) : 0;
}

void script_keep_state(struct sandbox *sandbox, int file)
{
    struct buf state = {0};
    buf_add_file_text(&state, file);
    if (!state.failed && ends_with(buf_text(&state), STATE_END)) {
        pthread_mutex_lock(&sandbox->lock);
        struct buf old = sandbox->shell_state;
        sandbox->shell_state = state;
        state = old;
        pthread_mutex_unlock(&sandbox->lock);
    }
    buf_free(&state);
}
