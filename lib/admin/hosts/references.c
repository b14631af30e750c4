/* Each host's syntax for variables in its configuration. */
#include "admin/hosts/references.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/user.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define DUMMY "a-dummy-value"

static const char *variable(const char *name)
{
    return text_or(secure_getenv(name), "");
}

/* Each of these gets what stands between the braces, and returns NULL if that is no reference. */
static const char *editors_value(struct arena *arena, const char *inner)
{
    if (equal(inner, "workspaceFolder") || equal(inner, "workspaceRoot"))
        return path_real(arena, ".");
    if (equal(inner, "workspaceFolderBasename"))
        return path_name(text_or(path_real(arena, "."), ""));
    if (equal(inner, "userHome"))
        return user_home(arena);
    if (equal(inner, "/") || equal(inner, "pathSeparator"))
        return "/";
    if (after(inner, "env:"))
        return variable(after(inner, "env:"));
    return DUMMY;
}

static const char *shells_value(struct arena *arena, const char *inner)
{
    size_t length = strspn(inner, NAME_LETTERS);
    const char *value = variable(arena_slice(arena, inner, length));
    const char *fallback = after(inner + length, ":-");
    if (*value || !fallback)
        return value;
    return fallback;
}

static const char *opencodes_value(struct arena *arena, const char *inner)
{
    const char *file = after(inner, "file:");
    if (after(inner, "env:"))
        return variable(after(inner, "env:"));
    if (!file)
        return NULL;
    if (after(file, "~/"))
        file = path_join(arena, text_or(user_home(arena), "/"), file + 1);
    cleanup_buf struct buf text = {0};
    if (text_load(file, &text, NULL) < 0)
        return DUMMY;
    return text_trim(arena, buf_text(&text));
}

/* The value of the reference that starts at *at, which is then moved past it; or NULL. */
static const char *take_reference(struct arena *arena, enum reference_syntax syntax,
                                  const char **at)
{
    const char *bare = after(*at, "$");
    if (syntax == REFERENCES_SHELL && bare && strspn(bare, NAME_LETTERS)) {
        *at = bare + strspn(bare, NAME_LETTERS);
        return variable(arena_slice(arena, bare, (size_t)(*at - bare)));
    }
    const char *start = after(*at, syntax == REFERENCES_OPENCODE ? "{" : "${");
    const char *brace = start ? strchr(start, '}') : NULL;
    if (!brace)
        return NULL;
    const char *inner = arena_slice(arena, start, (size_t)(brace - start));
    const char *value;
    if (syntax == REFERENCES_EDITOR)
        value = editors_value(arena, inner);
    else if (syntax == REFERENCES_OPENCODE)
        value = opencodes_value(arena, inner);
    else
        value = shells_value(arena, inner);
    if (value)
        *at = brace + 1;
    return value;
}

const char *references_expand(struct arena *arena, const struct mcp_host *host, const char *text)
{
    if (host->references == REFERENCES_NONE)
        return text;
    cleanup_buf struct buf expanded = {0};
    while (*text) {
        const char *value = take_reference(arena, host->references, &text);
        if (value)
            buf_puts(&expanded, value);
        else
            buf_add(&expanded, text++, 1);
    }
    if (expanded.failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(&expanded));
}
