/* Filters the output of bash's `declare -p`. See shell_variables.h. */
#include "caller/run/shell_variables.h"

#include "common/base/base.h"

#define DECLARATION "declare -"

/* What bash sets by itself at each start. */
static const char *const bashs_own[] = {"BASH",
                                        "BASHOPTS",
                                        "BASHPID",
                                        "BASH_ALIASES",
                                        "BASH_ARGC",
                                        "BASH_ARGV",
                                        "BASH_ARGV0",
                                        "BASH_CMDS",
                                        "BASH_COMMAND",
                                        "BASH_EXECUTION_STRING",
                                        "BASH_LINENO",
                                        "BASH_LOADABLES_PATH",
                                        "BASH_MONOSECONDS",
                                        "BASH_REMATCH",
                                        "BASH_SOURCE",
                                        "BASH_SUBSHELL",
                                        "BASH_TRAPSIG",
                                        "BASH_VERSINFO",
                                        "BASH_VERSION",
                                        "BASH_XTRACEFD",
                                        "COMP_WORDBREAKS",
                                        "COPROC",
                                        "COPROC_PID",
                                        "DIRSTACK",
                                        "EPOCHREALTIME",
                                        "EPOCHSECONDS",
                                        "EUID",
                                        "FUNCNAME",
                                        "GROUPS",
                                        "HISTCMD",
                                        "HOSTTYPE",
                                        "LINENO",
                                        "MACHTYPE",
                                        "OPTERR",
                                        "OPTIND",
                                        "OSTYPE",
                                        "PIPESTATUS",
                                        "PPID",
                                        "PS4",
                                        "PWD",
                                        "RANDOM",
                                        "SECONDS",
                                        "SHELL",
                                        "SHELLOPTS",
                                        "SHLVL",
                                        "SRANDOM",
                                        "TERM",
                                        "UID",
                                        "_"};

/* `declaration` is "declare -FLAGS NAME", and then "=" or a newline. */
static bool is_kept(const char *declaration)
{
    const char *flags = declaration + strlen(DECLARATION);
    size_t flags_length = strcspn(flags, " \n");
    if (memchr(flags, 'x', flags_length))
        return false;
    const char *name = flags + flags_length + strspn(flags + flags_length, " ");
    if (after(name, "__sbx_"))
        return false;
    for (size_t i = 0; i < COUNT(bashs_own); i++) {
        const char *rest = after(name, bashs_own[i]);
        if (rest && (*rest == '=' || *rest == '\n'))
            return false;
    }
    return true;
}

/* The length up to and with the first newline outside of quotes, or 0 if there is none. */
static size_t declaration_length(const char *text)
{
    char quote = '\0';
    bool has_escapes = true; /* Everywhere but between plain single quotes. */
    for (const char *at = text; *at; at++) {
        if (*at == '\\' && has_escapes && at[1]) {
            at++;
        } else if (*at == quote) {
            quote = '\0';
            has_escapes = true;
        } else if (quote) {
            continue;
        } else if (*at == '\n') {
            return (size_t)(at - text) + 1;
        } else if (*at == '"' || *at == '\'') {
            quote = *at;
            has_escapes = quote == '"' || at[-1] == '$';
        }
    }
    return 0;
}

bool shell_variables_filter(char *text)
{
    char *kept_end = text;
    while (after(text, DECLARATION)) {
        size_t length = declaration_length(text);
        if (!length)
            return false;
        if (is_kept(text)) {
            memmove(kept_end, text, length);
            kept_end += length;
        }
        text += length;
    }
    memmove(kept_end, text, strlen(text) + 1);
    return true;
}
