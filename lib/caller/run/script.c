/*
 * Each script of a session gets a new shell. That shell first runs a prelude, which restores the
 * variables, and at its end writes its state:
 *
 *     DIRECTORY, a newline, "/./here" or "/./gone", a newline, the output of `export -p`, "#end"
 *
 * No working directory has a "." in its path, so the mark cannot be a part of one. Init enters the
 * directory, and refuses the command if it cannot. The variables are shell text that the session's
 * own shell wrote and will read, inside the sandbox; nothing here interprets them.
 */
#include "caller/run/script.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

#include <linux/openat2.h>

/* One argument or variable is limited to 128 KiB. */
#define ARGUMENT_MAX (100 * KIB)
#define STATE_MAX MIB
#define MARK "\n/./"
#define STATE_END "\n#end\n"

static const char *choose_shell(const struct resolved_policy *resolved)
{
    static const char *const shells[] = {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"};
    if (resolved_tier(resolved)->has_own_root && !resolved->root)
        return shells[0];
    cleanup_fd int root = resolved->root ? open(resolved->root, O_PATH | O_CLOEXEC) : -1;
    for (size_t i = 0; i < COUNT(shells); i++) {
        cleanup_fd int file =
            root < 0 ? -1 : open_resolved(root, shells[i], O_PATH, RESOLVE_IN_ROOT);
        if (resolved->root ? file >= 0 : access(shells[i], F_OK) == 0)
            return shells[i];
    }
    return "/bin/sh";
}

static void add_shell_word(struct buf *text, const char *word)
{
    buf_puts(text, "'");
    while (*word) {
        size_t plain = strcspn(word, "'");
        buf_add(text, word, plain);
        word += plain;
        if (*word) {
            buf_puts(text, "'\\''");
            word++;
        }
    }
    buf_puts(text, "'");
}

static void choose_directory(struct arena *arena, const struct sandbox *sandbox,
                             const sbx_command *command, struct launch *launch)
{
    const char *directory = sandbox->shell.directory;
    if (!directory)
        directory = sandbox->plan.workdir;
    launch->workdir = path_clean(arena, directory, command->workdir ? command->workdir : ".");
}

static int name_length(const char *variable)
{
    return (int)strcspn(variable, "=");
}

static bool has_shell_name(const char *variable)
{
    return command_is_variable_name(variable, (size_t)name_length(variable));
}

/*
 * The saved state cannot supply these. The shell reads LANG and PATH when it starts, and
 * `export -p` leaves out a name such as "a.b".
 */
static bool is_outside_state(const char *variable)
{
    return after(variable, "LANG=") || after(variable, "PATH=") || !has_shell_name(variable);
}

/*
 * The state has every variable, so one that a script unset stays unset. Those of this one call are
 * there from the shell's start, as in a fresh sandbox: BASH_ENV would otherwise do nothing.
 */
static void choose_environment(struct arena *arena, const struct sandbox *sandbox,
                               const sbx_command *command, struct launch *launch)
{
    strings base = {0};
    each (variable, sandbox->plan.environment) {
        if (after(*variable, "PWD="))
            continue;
        if (!sandbox->shell.exports || is_outside_state(*variable))
            *vec_push(arena, &base) = *variable;
    }
    /* With this, the shell spells the directory as it was entered, through links. */
    const char *spelling = arena_printf(arena, "PWD=%s", launch->workdir);
    *vec_push(arena, &base) = spelling;
    launch->environment = command_variables(arena, command, &base);
}

/* Until a script has saved a state, the session's own variables are the plan's. */
static void export_planned_variables(struct buf *prelude, const struct plan *plan)
{
    each (variable, plan->environment) {
        if (after(*variable, "PWD=") || !has_shell_name(*variable))
            continue;
        buf_puts(prelude, "command export ");
        add_shell_word(prelude, *variable);
        buf_puts(prelude, "\n");
    }
}

/* Brings back the session's own variables, also where the call's have taken their place. */
static void restore_variables(struct buf *prelude, const struct sandbox *sandbox,
                              const strings *of_call)
{
    buf_puts(prelude, "{ :\n");
    for (size_t i = 0; i < of_call->count; i++) {
        const char *name = of_call->items[i];
        buf_printf(prelude, "command unset %.*s\n", name_length(name), name);
    }
    if (sandbox->shell.exports)
        buf_puts(prelude, sandbox->shell.exports);
    else if (of_call->count)
        export_planned_variables(prelude, &sandbox->plan);
    buf_puts(prelude, "} 2>&-\n");
}

/*
 * Notes the session's value of each variable of the call. `undo` gets what puts that back, unless
 * the script has itself changed the variable; `set` gets what gives it the call's value.
 */
static void swap_variables(struct buf *prelude, struct buf *set, struct buf *undo,
                           const strings *of_call)
{
    for (size_t i = 0; i < of_call->count; i++) {
        const char *name = of_call->items[i];
        int length = name_length(name);
        buf_printf(prelude, "__sbx_set%zu=${%.*s+y} __sbx_old%zu=${%.*s-} __sbx_new%zu=", i, length,
                   name, i, length, name, i);
        add_shell_word(prelude, name + length + 1);
        buf_puts(prelude, "\n");
        buf_printf(set, "command export \"%.*s=$__sbx_new%zu\" || exit %d\n", length, name, i,
                   SBX_STATUS_FAILED);
        buf_printf(undo, "if [ \"${%.*s+y}${%.*s-}\" = \"y$__sbx_new%zu\" ]; then ", length, name,
                   length, name, i);
        buf_printf(undo, "%.*s=$__sbx_old%zu; [ \"$__sbx_set%zu\" ] || unset %.*s; fi\n", length,
                   name, i, i, length, name);
    }
}

/* PWD is stale if the script has renamed or removed its directory, or has set that variable. */
static const char save_state[] =
    "__sbx_pwd=${PWD-} __sbx_mark=here\n"
    "if ! [ . -ef \"$__sbx_pwd\" ]; then\n"
    "  __sbx_real=$(command cd -P /proc/self/cwd && command pwd -P)\n"
    "  if [ . -ef \"$__sbx_real\" ]; then __sbx_pwd=$__sbx_real; else __sbx_mark=gone; fi\n"
    "fi\n"
    "printf '%s\\n/./%s\\n' \"$__sbx_pwd\" \"$__sbx_mark\"\n"
    "command unset SHLVL _ PWD\n"
    "[ \"${LANG+y}\" ] || echo 'unset LANG'\n"
    "[ \"${PATH+y}\" ] || echo 'unset PATH'\n"
    "export -p && printf '#end\\n'\n"
    "export PWD=\"$__sbx_pwd\"\n";

/*
 * Undoing can be fatal, for a variable that became read-only. Only then is a subshell worth it. The
 * state's file is never empty, which tells it from a lock that a script opened at the same number.
 */
static void define_save(struct buf *prelude, const struct buf *undo)
{
    bool in_subshell = undo->length > 0;
    int file = SCRIPT_FIRST_FD + SCRIPT_NEW_STATE;
    buf_printf(prelude, "__sbx_save() %c\n%s%s%c 1<>/proc/self/fd/%d\n", in_subshell ? '(' : '{',
               buf_text(undo), save_state, in_subshell ? ')' : '}', file);
    buf_printf(prelude,
               "__sbx_end() { set +aeux; __sbx_status=$1; command trap - DEBUG RETURN ERR\n"
               "[ -s /proc/self/fd/%d ] && __sbx_save; __sbx_save() { :; }; }\n",
               file);
    buf_puts(prelude, "trap '{ __sbx_end 0; } 2>&-' EXIT\n");
}

static void write_prelude(struct arena *arena, struct sandbox *sandbox, const sbx_command *command,
                          struct launch *launch, struct buf *prelude)
{
    cleanup_buf struct buf set = {0};
    cleanup_buf struct buf undo = {0};
    strings of_call = command_variables(arena, command, &(strings){0});
    pthread_mutex_lock(&sandbox->lock);
    choose_directory(arena, sandbox, command, launch);
    choose_environment(arena, sandbox, command, launch);
    restore_variables(prelude, sandbox, &of_call);
    pthread_mutex_unlock(&sandbox->lock);
    swap_variables(prelude, &set, &undo, &of_call);
    define_save(prelude, &undo);
    buf_puts(prelude, buf_text(&set));
    if (set.failed || undo.failed)
        prelude->failed = true;
}

/*
 * The prelude holds the values of variables, so it is never an argument: every user of the host can
 * read those. A variable is quicker than a file.
 */
static int pass_prelude(struct arena *arena, const struct buf *prelude, struct launch *launch,
                        struct buf *text, int *file)
{
    if (prelude->length > ARGUMENT_MAX) {
        buf_printf(text, ". /proc/self/fd/%d || exit %d; ", SCRIPT_FIRST_FD + SCRIPT_PRELUDE,
                   SBX_STATUS_FAILED);
        *file = memory_file("sbx-prelude", prelude->data, prelude->length);
        return *file < 0 ? -1 : 0;
    }
    const char *variable =
        arena_printf(arena, "__sbx_prelude=unset __sbx_prelude; %s", buf_text(prelude));
    *vec_push(arena, &launch->environment) = variable;
    buf_printf(text, "eval \"$__sbx_prelude\" || exit %d; ", SBX_STATUS_FAILED);
    return 0;
}

static int open_new_state(int *file)
{
    *file = memory_file("sbx-state", "", 0);
    if (*file < 0 || file_size_allowed(STATE_MAX) < 0 || ftruncate(*file, STATE_MAX) < 0)
        return -1;
    return fcntl(*file, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL);
}

static int prepare_session(struct arena *arena, struct sandbox *sandbox, const sbx_command *command,
                           struct launch *launch, struct buf *text, int files[SCRIPT_FILES],
                           sbx_error **err)
{
    cleanup_buf struct buf prelude = {0};
    write_prelude(arena, sandbox, command, launch, &prelude);
    if (prelude.failed)
        return fail_memory(err);
    if (open_new_state(&files[SCRIPT_NEW_STATE]) < 0)
        return fail_errno(err, "cannot make a file for the session's state");
    if (pass_prelude(arena, &prelude, launch, text, &files[SCRIPT_PRELUDE]) < 0)
        return fail_errno(err, "cannot hand the session's state to the shell");
    return 0;
}

int script_prepare(struct arena *arena, struct sandbox *sandbox, const sbx_command *command,
                   struct launch *launch, int files[SCRIPT_FILES], sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    size_t length = strlen(command->script);
    bool in_session = plan_is_session(&sandbox->plan);
    bool in_file = length > ARGUMENT_MAX;
    if (in_session && prepare_session(arena, sandbox, command, launch, &text, files, err) < 0)
        return -1;

    if (in_file) {
        files[SCRIPT_TEXT] = memory_file("sbx-script", command->script, length);
        if (files[SCRIPT_TEXT] < 0)
            return fail_errno(err, "cannot hand the script to the shell");
        buf_printf(&text, ". /proc/self/fd/%d", SCRIPT_FIRST_FD + SCRIPT_TEXT);
    } else if (in_session) {
        buf_puts(&text, "eval \"shift; $1\"");
    } else {
        buf_puts(&text, command->script);
    }
    if (in_session)
        buf_puts(&text, "; { __sbx_end \"$?\"; } 2>&-; exit \"$__sbx_status\"");

    const char *shell = command->shell ? command->shell : choose_shell(&sandbox->pool->resolved);
    for (const char *const *word = WORDS(shell, "-c", buf_text(&text), path_name(shell)); *word;
         word++)
        strings_add(arena, &launch->argv, *word);
    if (in_session && !in_file)
        strings_add(arena, &launch->argv, command->script);
    return text.failed ? fail_memory(err) : 0;
}

/* Takes `text` over if it is a whole state. */
static bool parse_state(struct buf *text, struct shell_state *state, bool *directory_gone)
{
    if (text->failed || *buf_text(text) != '/' || !ends_with(text->data, STATE_END))
        return false;
    char *mark = strstr(text->data, MARK);
    if (!mark)
        return false;
    const char *if_here = after(mark, MARK "here\n");
    const char *if_gone = after(mark, MARK "gone\n");
    if (!if_here && !if_gone)
        return false;
    *mark = '\0';
    *directory_gone = if_gone != NULL;
    state->exports = if_gone ? if_gone : if_here;
    state->directory = buf_take(text);
    return true;
}

static const char *why_not_kept(const struct result *result, const char *written)
{
    if (result->outcome != SBX_EXITED)
        return "the shell was killed";
    if (*written == '/')
        return "the exported variables take more than 1 MiB";
    return "the shell could not save them, as after exec, or after exit under an EXIT trap of its "
           "own";
}

static void say_not_kept(struct sandbox *sandbox, const char *why, struct arena *arena,
                         struct result *result)
{
    pthread_mutex_lock(&sandbox->lock);
    const char *directory = sandbox->shell.directory;
    directory = quote_word(arena, directory ? directory : sandbox->plan.workdir);
    pthread_mutex_unlock(&sandbox->lock);
    strings_add(arena, &result->notes,
                arena_printf(arena,
                             "any cd or export of this script is not kept, because %s; the next "
                             "one starts in %s, with the variables from before",
                             why, directory));
}

void script_keep_state(struct sandbox *sandbox, int file, struct arena *arena,
                       struct result *result)
{
    cleanup_buf struct buf text = {0};
    struct shell_state state;
    bool directory_gone = false;
    if (result->outcome == SBX_SETUP_FAILED && result->message &&
        after(result->message, "cannot start in "))
        strings_add(arena, &result->notes,
                    "nothing was run; the session stays in its directory until a call is given "
                    "another one to start in (cwd, as an absolute path)");
    if (result->outcome == SBX_SETUP_FAILED || result->outcome == SBX_EXEC_FAILED ||
        result->sandbox_ended)
        return;

    buf_add_file_text(&text, file);
    if (!parse_state(&text, &state, &directory_gone)) {
        say_not_kept(sandbox, why_not_kept(result, buf_text(&text)), arena, result);
        return;
    }
    if (directory_gone)
        strings_add(arena, &result->notes,
                    arena_printf(arena,
                                 "the session's directory %s is gone, so give the next call "
                                 "another one to start in (cwd, as an absolute path)",
                                 quote_word(arena, state.directory)));
    pthread_mutex_lock(&sandbox->lock);
    free(sandbox->shell.directory);
    sandbox->shell = state;
    pthread_mutex_unlock(&sandbox->lock);
}
