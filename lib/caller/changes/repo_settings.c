/* Keeps the host's settings, and adds the sections that only the command has. */
#include "caller/changes/repo_settings.h"

#include "caller/changes/former.h"

/* The sections that the command has appended, as git does with new ones. NULL if it did more. */
static const char *appended_sections(struct repo *repo, const struct change *change)
{
    cleanup_fd int copy = former_open(repo->changes, change->known);
    const char *former = repo_read_fd(repo, copy);
    const char *commands = repo_read(repo, repo->survey->upper, "config");
    if (!former || !commands)
        return NULL;
    const char *rest = after(commands, former);
    if (!rest || !after(rest, "\n["))
        return NULL;
    return rest;
}

static bool shares_section(struct arena *arena, const char *hosts, const char *sections)
{
    strings lines = strings_split(arena, sections, '\n');
    each (line, lines)
        if (**line == '[' && strstr(hosts, *line))
            return true;
    return false;
}

void repo_settings_settle(struct repo *repo)
{
    struct change *change = repo_change(repo, "config");
    if (!change || !change->conflict)
        return;
    repo_keep_hosts(repo, change);
    const char *hosts = repo_read(repo, repo->survey->lower, "config");
    const char *sections = appended_sections(repo, change);
    if (hosts && sections) {
        /* An `apply` that was cut short may have added them. */
        if (strstr(hosts, sections))
            return;
        if (!shares_section(repo->arena, hosts, sections)) {
            change->outcome = OUTCOME_APPLIED;
            change->after = change->before;
            change->contents = arena_printf(&repo->survey->arena, "%s%s\n", hosts, sections);
            return;
        }
    }
    repo_dispute(repo, change,
                 "was changed on both sides; --force keeps your settings and drops the command's");
}
