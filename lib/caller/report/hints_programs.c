/* Hints for a program that was not found: where the caller has it, or that it may be an image. */
#include "caller/report/hinter.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

#include <linux/openat2.h>

enum { NAMES_MAX = 8 };

static const char *recipe_showing(const recipe_list *recipes, const char *path)
{
    each (recipe, *recipes)
        each (shown, recipe->programs)
            if (path_within(path, *shown))
                return recipe->names.items[0];
    return NULL;
}

/* The name of the toolchain that holds `path` or what it links to, or NULL. */
static const char *toolchain_of(struct arena *arena, const char *path)
{
    recipe_list recipes = {0};
    (void)recipes_load(arena, &recipes, NULL);
    const char *name = recipe_showing(&recipes, path);
    if (name)
        return name;
    return recipe_showing(&recipes, path_real_so_far(arena, path));
}

/* Whether the sandbox shows this program already. No link is followed: the command may have made
 * one. */
static bool is_mounted_program(const struct hinter *hinter, const char *path)
{
    const struct mount *mount = plan_mount_at(hinter->plan, path);
    if (!mount || !equal(mount_shows(mount), mount->target))
        return false;
    cleanup_fd int fd = open_resolved(AT_FDCWD, path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
    struct stat status;
    if (fd < 0)
        return false;
    if (fstat(fd, &status) < 0)
        return false;
    if (screen_is_store(hinter->screen, path) || screen_is_hidden(hinter->screen, path))
        return false;
    if (S_ISLNK(status.st_mode))
        return (mount->flags & MOUNT_WRITABLE) != 0;
    return S_ISREG(status.st_mode) && (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH));
}

/* A link of the system that leads into /usr is shown, so the fault lies elsewhere. */
static bool is_shown_link(const struct hinter *hinter, const char *path)
{
    const struct mount *mount = plan_mount_at(hinter->plan, path);
    if (!mount || mount->kind == MOUNT_TMPFS)
        return false;
    return path_within(path_real_so_far(hinter->arena, path), "/usr") != NULL;
}

static void explain_outside(const struct hinter *hinter, const char *name, const char *path)
{
    const char *toolchain = toolchain_of(hinter->arena, path);
    if (toolchain)
        add_hint(hinter, "%s is on your PATH, outside the sandbox (show it with --toolchain %s)",
                 name, toolchain);
    else
        add_hint(hinter, "%s is on your PATH, outside the sandbox (show it with --toolchain path)",
                 name);
}

static bool is_program_name(const char *name)
{
    /* A PATH may hold the home, where a name with a dot is no program but a settings file. */
    if (*name == '.')
        return false;
    return quote_is_word(name) && !strpbrk(name, "/:");
}

/* Returns whether it gave a hint. */
static bool hint_program(const struct hinter *hinter, const char *name)
{
    const char *search = hinter->evidence->resolved->caller_path;
    if (!search || !is_program_name(name))
        return false;
    strings folders = strings_split(hinter->arena, search, ':');
    each (folder, folders) {
        if (**folder != '/')
            continue;
        const char *path = path_clean(hinter->arena, *folder, name);
        if (is_mounted_program(hinter, path)) {
            add_hint(hinter,
                     "%s is in %s, which is not on the sandbox's PATH (set it with -e PATH=...)",
                     name, quote_word(hinter->arena, *folder));
            return true;
        }
        if (screen_is_hidden(hinter->screen, path) || !screen_program(hinter->screen, path))
            continue;
        if (is_shown_link(hinter, path))
            return false;
        explain_outside(hinter, name, path);
        return true;
    }
    return false;
}

static bool looks_like_image(const char *name)
{
    bool is_path = strchr("/.", *name) || strstr(name, "/.");
    if (is_path || !quote_is_word(name))
        return false;
    if (strpbrk(name, ":/"))
        return true;
    return index_of(WORDS("alpine", "busybox", "debian", "fedora", "ubuntu", "hello-world"),
                    name) >= 0;
}

/* From "bash: line 1: cargo: command not found" or "env: 'node': No such file or directory". */
static const char *missing_program(struct arena *arena, const char *line)
{
    strings parts = strings_split(arena, line, ':');
    if (parts.count < 3)
        return NULL;
    if (!mentions(parts.items[parts.count - 1], WORDS("not found", "No such file")))
        return NULL;
    const char *word = parts.items[parts.count - 2];
    word += strspn(word, " '\xe2\x80\x98");
    return arena_slice(arena, word, strcspn(word, "'\xe2"));
}

static void hint_own_program(const struct hinter *hinter)
{
    const strings *argv = hinter->evidence->argv;
    if (!argv->count)
        return;
    const char *name = argv->items[0];
    if (hint_program(hinter, name))
        return;
    const strings *agent = &hinter->evidence->resolved->settings.agent_program;
    if (agent->count && !equal(name, agent->items[0])) {
        const char *start = "";
        each (word, *agent)
            start = arena_printf(hinter->arena, "%s %s", start, *word);
        add_hint(hinter, "if that word is for the agent, start the command with%s", start);
        return;
    }
    if (!looks_like_image(name))
        return;
    add_hint(hinter, "if %s is an image, write --image %s (after sbx-ctl image pull %s)", name,
             name, name);
}

static void hint_printed_program(const struct hinter *hinter)
{
    strings lines = strings_split(hinter->arena, hinter->text, '\n');
    size_t tried = 0;
    each (line, lines) {
        const char *name = missing_program(hinter->arena, *line);
        if (!name)
            continue;
        if (hint_program(hinter, name))
            return;
        tried++;
        if (tried == NAMES_MAX)
            return;
    }
}

void hint_not_found(const struct hinter *hinter)
{
    if (hinter->evidence->resolved->root)
        return;
    if (hinter->result->outcome == SBX_EXEC_FAILED)
        hint_own_program(hinter);
    else if (hinter->seen)
        hint_printed_program(hinter);
}
