/* Which versions of git's own files cannot make it run a program. */
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/git/git_settings.h"
#include "common/host/git.h"
#include "keeper/protect/protect_parts.h"

#define STRATEGIES "ort", "recursive", "resolve", "octopus", "ours", "subtree"

/* What follows `prefix` in a text of one plain line, or NULL. */
static const char *only_line(struct arena *arena, const struct file_entry *entry,
                             const char *prefix)
{
    const char *rest = after(entry->data, prefix);
    if (!rest || !ends_with(rest, "\n"))
        return NULL;
    rest = arena_slice(arena, rest, strlen(rest) - 1);
    if (strpbrk(rest, "\r\n") || !equal(rest, text_trim(arena, rest)))
        return NULL;
    return rest;
}

/* `path` from `base`, if it lies in a project and has no link in it. Else NULL. */
static const char *plain_path(struct settling *work, const char *base, const char *path)
{
    struct arena *arena = &work->arena;
    const char *whole = *path == '/' ? path : path_join(arena, base, path);
    const char *clean = path_clean(arena, "/", whole);
    if (!equal(clean, path_real_so_far(arena, whole)) || !project_around(work->protector, clean))
        return NULL;
    return clean;
}

/* Whether git itself would keep a worktree's or a submodule's files in `folder`. */
static bool is_kept_in(struct settling *work, const char *folder, const char *part)
{
    if (strstr(folder, arena_printf(&work->arena, "/.git/%s/", part)))
        return true;
    each (checkout, work->protector->view.checkouts)
        if (!checkout->is_nested &&
            path_below(folder, path_join(&work->arena, checkout->common, part)))
            return true;
    return false;
}

/* The search goes on to the folder that it names, and checks the files there. */
static bool is_harmless_pointer(struct settling *work, const struct file_entry *wanted)
{
    const char *target = only_line(&work->arena, wanted, "gitdir: ");
    if (!target)
        return false;
    target = plain_path(work, path_parent(&work->arena, work->file->path), target);
    return target && (is_kept_in(work, target, "worktrees") || is_kept_in(work, target, "modules"));
}

/* Git writes a submodule's files into its core.worktree, so that folder must point back. */
static bool is_own_tree(struct settling *work, const char *value)
{
    struct arena *arena = &work->arena;
    const char *folder = path_parent(arena, work->file->path);
    const char *tree = plain_path(work, folder, value);
    if (!tree || !is_kept_in(work, folder, "modules"))
        return false;
    return equal(git_pointer(arena, path_join(arena, tree, ".git"), "gitdir:"), folder);
}

/* A push to a path runs that repository's hooks. Those of the project itself are protected. */
static bool is_own_repository(struct settling *work, const char *value)
{
    const char *path = *value == '/' ? plain_path(work, "/", value) : NULL;
    each (checkout, work->protector->view.checkouts)
        if (!checkout->is_nested && (equal(path, checkout->tree) || equal(path, checkout->common)))
            return true;
    return false;
}

static bool allows_setting(const void *context, const char *key, const char *value)
{
    struct settling *work = *(struct settling *const *)context;
    if (equal(key, "core.worktree"))
        return is_own_tree(work, value);
    return equal(key, "remote.*.url") && is_own_repository(work, value);
}

static struct file_entry with_text(const struct file_entry *host, const struct file_entry *wanted,
                                   const char *text)
{
    struct file_entry part = *wanted;
    if (!text || (!*text && !host->mode))
        return *host;
    part.data = text;
    part.size = strlen(text);
    return part;
}

static struct file_entry harmless_settings(struct settling *work, const struct file_entry *host,
                                           const struct file_entry *wanted)
{
    struct settings_rules rules = {allows_setting, &work};
    struct field before = {host->data, host->size};
    struct field whole = {wanted->data, wanted->size};
    if (git_settings_change_is_harmless(&before, &whole, &rules))
        return *wanted;
    const char *text =
        git_settings_merge(&work->arena, &(struct settings_merge){before, whole, before, &rules});
    if (!text)
        return *host;
    if (!git_settings_change_is_harmless(&before, &(struct field){text, strlen(text)}, &rules))
        return *host;
    return with_text(host, wanted, text);
}

static bool is_harmless_step(struct arena *arena, const char *line)
{
    const char *const *commands = WORDS(
        "", "pick", "p", "revert", "reword", "r", "edit", "e", "squash", "s", "fixup", "f", "break",
        "b", "drop", "d", "label", "l", "reset", "t", "merge", "m", "update-ref", "u", "noop");
    line += strspn(line, " \t\r");
    if (*line == '#')
        return true;
    return index_of(commands, arena_slice(arena, line, strcspn(line, " \t\r"))) >= 0;
}

/*
 * A step that the host's list has already is the person's. In place of any other the host's rebase
 * stops, since passing over a check would look as if it had passed.
 */
static struct file_entry harmless_steps(struct arena *arena, const struct file_entry *host,
                                        const struct file_entry *wanted)
{
    cleanup_buf struct buf kept = {0};
    strings known = strings_split(arena, host->data, '\n');
    strings lines = strings_split(arena, wanted->data, '\n');
    const char *separator = "";
    each (line, lines) {
        bool is_kept = is_harmless_step(arena, *line) || strings_have(&known, *line);
        buf_printf(&kept, "%s%s", separator, is_kept ? *line : "break");
        separator = "\n";
    }
    if (kept.failed)
        return *host;
    struct file_entry part = *wanted;
    part.data = arena_copy(arena, buf_text(&kept));
    part.size = strlen(part.data);
    return part;
}

/* Git runs "git-merge-NAME" for any other strategy than its own. */
static bool names_only_known_strategies(struct settling *work, const struct file_entry *wanted)
{
    struct arena *arena = &work->arena;
    if (equal(path_name(work->file->path), "strategy"))
        return index_of(WORDS(STRATEGIES), only_line(arena, wanted, "")) >= 0;
    strings lines = strings_split(arena, wanted->data, '\n');
    each (line, lines) {
        if (!strcasestr(*line, "strategy") || after(*line, "\tstrategy-option = "))
            continue;
        if (index_of(WORDS(STRATEGIES), after(*line, "\tstrategy = ")) < 0)
            return false;
    }
    return true;
}

static bool is_harmless_whole(struct settling *work, const struct file_entry *wanted)
{
    switch (work->file->kind) {
    case PROTECTED_POINTER:
        return is_harmless_pointer(work, wanted);
    case PROTECTED_COMMONDIR:
        return equal(wanted->data, "../..\n");
    case PROTECTED_BACKLINK:
        return ends_with(text_or(only_line(&work->arena, wanted, ""), ""), "/.git");
    case PROTECTED_STRATEGY:
        return names_only_known_strategies(work, wanted);
    default:
        return false;
    }
}

struct file_entry harmless_part(struct settling *work, const struct file_entry *host,
                                const struct file_entry *wanted)
{
    enum protected_kind kind = work->file->kind;
    if (!S_ISREG(wanted->mode) || (host->mode && !S_ISREG(host->mode)))
        return *host;
    /* Git takes no notice of these, which each `git init` writes. */
    if (kind == PROTECTED_HOOKS)
        return ends_with(wanted->path, ".sample") ? *wanted : *host;
    if (*wanted->path || strlen(wanted->data) != wanted->size)
        return *host;
    if (kind == PROTECTED_CONFIG)
        return harmless_settings(work, host, wanted);
    if (kind == PROTECTED_TODO)
        return harmless_steps(&work->arena, host, wanted);
    return is_harmless_whole(work, wanted) ? *wanted : *host;
}
