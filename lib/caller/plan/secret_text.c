/* Looks for a value under a secret's label, a login in a URL, and the tokens of common services. */
#include "caller/plan/secret_text.h"

#include "common/base/buf.h"

#define LABEL                                                                                      \
    "(passw(or)?d|passphrase|secret|token|credential|(api|access|private|license)[_-]?key|"        \
    "authorization|[_.]auth|[_.]pw|[_.]pass|requirepass|masterauth)s?([_.-]?(id|key|value))?"
/* As in `label = x`, `"label": "x"`, `<label>x` and `name="label" value=`. */
#define ASSIGNED "[\"']?[ \t]*[=:>][ \t]*[\"']?[^ \t\"'<]|[\"'] value="
/* A line of just `label x`. */
#define BARE "^[ \t#;]*[a-z_.-]*" LABEL "[ \t]+[^ \t=:]+[ \t;]*$"
#define LOGIN "://[^/ \t\"'@]*(:[^/ \t\"'@]+|[^/ \t\"'@]{16})@"
#define KNOWN "(gh[opsu]_|github_pat_|glpat-|xox[abp]-|sk-ant-|sk-proj-|pypi-|bearer )[a-z0-9_-]{8}"

#define SECRET LABEL "(" ASSIGNED ")|" BARE "|" LOGIN "|" KNOWN
/* A switch, a small number, or a variable of a script. */
#define HARMLESS                                                                                   \
    "^[^=:]*[=: \t][ \t]*[\"']?(true|false|yes|no|on|off|none|[0-9]{1,3}|\\$[a-z_{}]+)[\"',;]*$"

void secret_finder_open(struct secret_finder *finder)
{
    int flags = REG_EXTENDED | REG_ICASE | REG_NOSUB;
    finder->is_ready = false;
    if (regcomp(&finder->secret, SECRET, flags) != 0)
        return;
    if (regcomp(&finder->harmless, HARMLESS, flags) == 0)
        finder->is_ready = true;
    else
        regfree(&finder->secret);
}

void secret_finder_close(struct secret_finder *finder)
{
    if (!finder->is_ready)
        return;
    regfree(&finder->secret);
    regfree(&finder->harmless);
    finder->is_ready = false;
}

bool text_has_private_key(const char *text)
{
    return strstr(text, "PRIVATE KEY") != NULL;
}

/* The expression is slow, and few lines have a part of it. */
static bool is_worth_matching(const char *line)
{
    static const char *const parts[] = {"pass", "secret", "token", "credential", "key",
                                        "auth", "pw",     "@",     "gh",         "glpat-",
                                        "xox",  "sk-",    "pypi-", "bearer",     "github_pat_"};
    for (size_t i = 0; i < COUNT(parts); i++)
        if (strcasestr(line, parts[i]))
            return true;
    return false;
}

static bool has_secret(const struct secret_finder *finder, const char *line)
{
    if (!is_worth_matching(line) || regexec(&finder->secret, line, 0, NULL, 0) == REG_NOMATCH)
        return false;
    return regexec(&finder->harmless, line, 0, NULL, 0) != 0;
}

/* The marks of the shell, ini files, TeX and C++. */
static bool is_comment(const char *line)
{
    line += strspn(line, " \t");
    return strspn(line, "#;%") > 0 || after(line, "//");
}

/* `is_open` says that the line begins within a comment of XML. The comment's marks stay. */
static const char *blank_comment(const char *line, bool is_open)
{
    const char *start = line + strspn(line, " \t");
    const char *end = strstr(line, "-->");
    if (is_comment(line) && !end)
        return "";
    if (!is_open && !after(start, "<!--"))
        return NULL;
    if (!end)
        return is_open ? "" : "<!--";
    if (!equal(end, "-->"))
        return NULL;
    return is_open ? "-->" : "";
}

static bool ends_in_comment(const char *line, bool is_open)
{
    for (;;) {
        line = strstr(line, is_open ? "-->" : "<!--");
        if (!line)
            return is_open;
        is_open = !is_open;
    }
}

const char *text_without_secrets(const struct secret_finder *finder, struct arena *arena,
                                 const char *text)
{
    cleanup_arena struct arena scratch = {0};
    cleanup_buf struct buf kept = {0};
    bool is_open = false;
    if (!finder->is_ready || text_has_private_key(text))
        return NULL;
    while (*text) {
        size_t length = strcspn(text, "\n");
        const char *line = arena_slice(&scratch, text, length);
        const char *shown = has_secret(finder, line) ? blank_comment(line, is_open) : line;
        if (!shown)
            return NULL;
        buf_puts(&kept, shown);
        is_open = ends_in_comment(line, is_open);
        text += length;
        if (*text)
            buf_add(&kept, text++, 1);
    }
    if (scratch.failed || kept.failed)
        return NULL;
    return arena_copy(arena, buf_text(&kept));
}
