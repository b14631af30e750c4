/*
 * Writes the shell text that carries a session's state: see shell_state.h. A variable that is given
 * with one command must be there for that script, and must not become a part of the state.
 */
#include "caller/run/prelude.h"

#include "caller/run/shell_state.h"
#include "common/base/quote.h"

static int name_length(const char *variable)
{
    return (int)strcspn(variable, "=");
}

static bool has_shell_name(const char *variable)
{
    return command_is_variable_name(variable, (size_t)name_length(variable));
}

/*
 * The saved state cannot supply these variables. The shell reads LANG and PATH when it starts, and
 * `export -p` leaves out a name such as "a.b".
 */
static bool is_outside_state(const char *variable)
{
    if (after(variable, "LANG=") || after(variable, "PATH="))
        return true;
    return !has_shell_name(variable);
}

/* A saved state has every other variable, so that one which a script has unset stays unset. */
strings prelude_environment(struct arena *arena, const struct plan *plan,
                            const struct shell_state *state, const char *workdir)
{
    strings variables = {0};
    each (variable, plan->environment) {
        if (after(*variable, "PWD="))
            continue;
        if (!state->exports || is_outside_state(*variable))
            *vec_push(arena, &variables) = *variable;
    }
    /* With this, the shell spells the directory as it was entered, through links. */
    const char *spelling = arena_printf(arena, "PWD=%s", workdir);
    *vec_push(arena, &variables) = spelling;
    return variables;
}

/* Until a script has saved a state, the session's own variables are the plan's. */
static void export_planned_variables(struct buf *prelude, const struct plan *plan)
{
    each (variable, plan->environment) {
        if (after(*variable, "PWD=") || !has_shell_name(*variable))
            continue;
        buf_puts(prelude, "command export ");
        quote_shell_word(prelude, *variable);
        buf_puts(prelude, "\n");
    }
}

/*
 * The command's variables are there from the shell's start, as in a fresh sandbox, or BASH_ENV
 * would do nothing. This brings back the session's own values in their place.
 */
static void restore_variables(struct buf *prelude, const struct plan *plan,
                              const struct shell_state *state, const strings *of_command)
{
    buf_puts(prelude, "{ :\n");
    each (variable, *of_command)
        buf_printf(prelude, "command unset %.*s\n", name_length(*variable), *variable);
    if (state->exports)
        buf_puts(prelude, state->exports);
    else if (of_command->count)
        export_planned_variables(prelude, plan);
    buf_puts(prelude, "} 2>&-\n");
}

/* Under eval, a definition that this shell cannot parse does not keep the script from running. */
static void restore_definitions(struct buf *prelude, const struct shell_state *state)
{
    if (!state->definitions || !*state->definitions)
        return;
    buf_puts(prelude, "[ -z \"${BASH_VERSINFO-}\" ] || command eval ");
    quote_shell_word(prelude, state->definitions);
    buf_puts(prelude, " 2>&- || echo \"sbx: some of the session's functions are lost\" >&2\n");
}

/* Notes whether the session has this variable, with which value, and the command's value for it. */
static void remember_variable(struct buf *prelude, const char *variable, size_t number)
{
    int length = name_length(variable);
    buf_printf(prelude, "__sbx_set%zu=${%.*s+y} ", number, length, variable);
    buf_printf(prelude, "__sbx_old%zu=${%.*s-} ", number, length, variable);
    buf_printf(prelude, "__sbx_new%zu=", number);
    quote_shell_word(prelude, variable + length + 1);
    buf_puts(prelude, "\n");
}

/* Gives a remembered variable the command's value. */
static void set_variable(struct buf *prelude, const char *variable, size_t number)
{
    buf_printf(prelude, "command export \"%.*s=$__sbx_new%zu\" || exit %d\n", name_length(variable),
               variable, number, SBX_STATUS_FAILED);
}

/* Gives a remembered variable the session's value again, unless the script has changed it. */
static void undo_variable(struct buf *prelude, const char *variable, size_t number)
{
    int length = name_length(variable);
    buf_printf(prelude, "if [ \"${%.*s+y}${%.*s-}\" = \"y$__sbx_new%zu\" ]; then ", length,
               variable, length, variable, number);
    buf_printf(prelude, "[ \"$__sbx_exported%zu\" ] || unset %.*s; ", number, length, variable);
    buf_printf(prelude, "[ -z \"$__sbx_set%zu\" ] || %.*s=$__sbx_old%zu; fi\n", number, length,
               variable, number);
}

static bool ends_word(const char *text)
{
    return text && strchr(" \t\n;&|", *text);
}

/* Whether `text` is `word`, bare or in quotes, up to the end of a shell's word. */
static bool is_spelling_of(const char *text, const char *word)
{
    const char *quote = "";
    if (*text == '"')
        quote = "\"";
    if (*text == '\'')
        quote = "'";
    const char *rest = after(text + strlen(quote), word);
    return rest && ends_word(after(rest, quote));
}

/*
 * No shell can tell that a variable was given the value that it had. So the script's text is
 * searched for "export NAME", "export NAME=$NAME" and "export NAME=VALUE".
 */
static bool exports_same_value(struct arena *arena, const char *script, const char *variable)
{
    int length = name_length(variable);
    const char *start = arena_printf(arena, "export %.*s", length, variable);
    const char *itself = arena_printf(arena, "$%.*s", length, variable);
    if (arena->failed)
        return false;
    for (const char *at = strstr(script, start); at; at = strstr(at + 1, start)) {
        const char *rest = at + strlen(start);
        if (ends_word(rest))
            return true;
        if (*rest != '=')
            continue;
        if (is_spelling_of(rest + 1, variable + length + 1) || is_spelling_of(rest + 1, itself))
            return true;
    }
    return false;
}

/*
 * Only bash can print its functions. A function such as a virtualenv's `deactivate` needs its plain
 * variables too, and may need extglob to be parsed. This is in single quotes, since other shells
 * cannot parse it. $1 is empty unless the script has called `exit` in a function.
 */
static const char save_definitions[] =
    "[ -z \"${BASH_VERSION-}\" ] || eval '"
    "unset __sbx_script \"${!__sbx_new@}\" \"${!__sbx_old@}\"; builtin declare -p || return\n"
    "for ((__sbx_at = ${#DIRSTACK[@]} - 1; __sbx_at > 0; __sbx_at--)); do builtin printf "
    "\"builtin pushd -n -- %q >/dev/null\\n\" \"${DIRSTACK[__sbx_at]}\" || return; done\n"
    "unset -f __sbx_save __sbx_end; builtin echo shopt -s extglob && builtin declare -f || return\n"
    "shopt -p extglob; [ -z \"$1\" ] || builtin echo \"" SHELL_STATE_IN_FUNCTION "\"'\n";

/* PWD is stale if the script has renamed or removed its directory, or has set that variable. */
static const char save_state[] =
    "__sbx_pwd=${PWD-} __sbx_mark=here\n"
    "if ! [ . -ef \"$__sbx_pwd\" ]; then\n"
    "  __sbx_real=$(command cd -P /proc/self/cwd && command pwd -P)\n"
    "  if [ . -ef \"$__sbx_real\" ]; then __sbx_pwd=$__sbx_real; else __sbx_mark=gone; fi\n"
    "fi\n"
    "command printf '%s\\n/./%s\\n%s\\n" SHELL_STATE_HOME_END "\\numask ' "
    "\"$__sbx_pwd\" \"$__sbx_mark\" \"$!${HOME+=}${HOME-}\"; command umask\n"
    "command unset SHLVL _ PWD\n"
    "[ \"${LANG+y}\" ] || command echo 'unset LANG'\n"
    "[ \"${PATH+y}\" ] || command echo 'unset PATH'\n"
    "[ \"${SHELL+y}\" ] || command echo 'unset SHELL'\n"
    "export -p && command echo '" SHELL_STATE_EXPORTS_END "'\n";

/*
 * Undoing a variable that has become read-only ends the shell, so it is done in a subshell. With
 * nothing to undo, that fork is spared.
 */
static void define_save(struct arena *arena, struct buf *prelude, const char *script,
                        const strings *of_command, int state_fd)
{
    const char *brackets = of_command->count ? "()" : "{}";
    buf_printf(prelude, "__sbx_save() %c\n", brackets[0]);
    for (size_t i = 0; i < of_command->count; i++)
        if (!exports_same_value(arena, script, of_command->items[i]))
            undo_variable(prelude, of_command->items[i], i);
    buf_puts(prelude, save_state);
    buf_puts(prelude, save_definitions);
    buf_puts(prelude, "command printf '#end\\n\\0'; export PWD=\"$__sbx_pwd\"\n");
    buf_printf(prelude, "%c 1<>/proc/self/fd/%d\n", brackets[1], state_fd);
}

/* The state's file is never empty, unlike a lock file that a script opens at the same number. */
static void define_end(struct buf *prelude, int state_fd)
{
    buf_printf(prelude,
               "__sbx_end() { set +aeux; __sbx_status=$1; command trap - DEBUG RETURN ERR\n"
               "[ -s /proc/self/fd/%d ] && __sbx_save \"${2-}\"; __sbx_end() { :; }; }\n",
               state_fd);
    /* `local` works only in a function. FUNCNAME alone would also count a failure under -e. */
    buf_puts(prelude,
             "trap '{ [ \"${FUNCNAME-}\" ] && local __sbx_local && __sbx_end 0 in-function\n"
             "__sbx_end 0; } 2>&-' EXIT\n");
}

void prelude_write(struct arena *arena, const struct plan *plan, const struct shell_state *state,
                   const sbx_command *command, int state_fd, struct buf *prelude)
{
    strings of_command = command_variables(arena, command, &(strings){0});
    /* Loading the state can end the shell, even under eval. define_end replaces this trap. */
    buf_printf(prelude,
               "trap 'command printf " SHELL_STATE_UNRESTORED " 1<>/proc/self/fd/%d' EXIT\n",
               state_fd);
    restore_variables(prelude, plan, state, &of_command);
    /* So far, only the exported ones are set. */
    for (size_t i = 0; i < of_command.count; i++)
        buf_printf(prelude, "__sbx_exported%zu=${%.*s+y}\n", i, name_length(of_command.items[i]),
                   of_command.items[i]);
    restore_definitions(prelude, state);
    for (size_t i = 0; i < of_command.count; i++)
        remember_variable(prelude, of_command.items[i], i);
    define_save(arena, prelude, command->script, &of_command, state_fd);
    define_end(prelude, state_fd);
    for (size_t i = 0; i < of_command.count; i++)
        set_variable(prelude, of_command.items[i], i);
}
