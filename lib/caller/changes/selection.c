/* Keeps selected paths in order, and looks paths up among them. */
#include "caller/changes/selection.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

/* A slash ranks below every other byte, so that "a/b" comes between "a" and "a.b". */
static int rank(char byte)
{
    if (byte == '\0')
        return 0;
    if (byte == '/')
        return 1;
    return 1 + (unsigned char)byte;
}

static int compare_paths(const char *a, const char *b)
{
    while (*a && *a == *b) {
        a++;
        b++;
    }
    return rank(*a) - rank(*b);
}

static int compare_items(const void *a, const void *b)
{
    return compare_paths(*(const char *const *)a, *(const char *const *)b);
}

struct selection selection_of(strings paths)
{
    size_t count = 0;
    if (paths.count)
        qsort(paths.items, paths.count, sizeof *paths.items, compare_items);
    each (path, paths) {
        if (count > 0 && path_within(*path, paths.items[count - 1]))
            continue;
        paths.items[count] = *path;
        count++;
    }
    paths.count = count;
    return (struct selection){.is_partial = true, .paths = paths};
}

/* Inside the workspace, ".", "./x" and "../x" start where the person stands, as they do in git. */
static bool starts_here(const char *word, const char *here, const char *workspace)
{
    bool has_dots = path_within(word, ".") || path_within(word, "..");
    return has_dots && path_within(here, workspace);
}

/* The path relative to the workspace, or NULL if it lies elsewhere. */
static const char *inside_workspace(struct arena *arena, const char *word, const char *here,
                                    const char *workspace)
{
    const char *path = path_clean(arena, workspace, word);
    /* A shell completes a path from the current directory, and the last name may be a link. */
    if (starts_here(word, here, workspace) || !path_within(path, workspace)) {
        const char *typed = path_clean(arena, here, word);
        const char *folder = path_real_so_far(arena, path_parent(arena, typed));
        path = path_join(arena, folder, path_name(typed));
    }
    const char *rest = path_within(path, workspace);
    if (!rest)
        return NULL;
    return rest + strspn(rest, "/");
}

/* In a subfolder, a path with no dots may be meant as git would read it. */
static bool has_two_meanings(const char *word, const char *here, const char *workspace)
{
    if (word[0] == '/' || starts_here(word, here, workspace))
        return false;
    return path_below(here, workspace) && file_exists(AT_FDCWD, word);
}

int selection_parse(struct arena *arena, const char *const *words, const char *workspace,
                    struct selection *selection, sbx_error **err)
{
    strings paths = {0};
    *selection = (struct selection){0};
    const char *here = text_or(path_real(arena, "."), "/");
    for (; words && *words; words++) {
        /* An unset variable must not stand for everything. */
        if (!**words)
            return fail(err, EINVAL, "a path is empty (give . for the whole workspace)");
        if (!workspace)
            return fail(err, EINVAL, "these changes are to a root only, so they take no paths");
        if (has_two_meanings(*words, here, workspace))
            return fail(
                err, EINVAL,
                "%s could start here or at the top of the workspace (begin it with ./ or ../)",
                quote_word(arena, *words));
        const char *path = inside_workspace(arena, *words, here, workspace);
        if (!path)
            return fail(err, EINVAL, "%s is not in the workspace %s (give a path within it)",
                        quote_word(arena, *words), quote_word(arena, workspace));
        *vec_push(arena, &paths) = path;
    }
    if (arena->failed)
        return fail_memory(err);
    if (paths.count && !strings_have(&paths, ""))
        *selection = selection_of(paths);
    return 0;
}

/* How many selected paths are `path` or come before it. */
static size_t count_up_to(const struct selection *selection, const char *path)
{
    size_t low = 0;
    size_t high = selection->paths.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_paths(selection->paths.items[middle], path) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool selection_covers(const struct selection *selection, const char *path)
{
    if (!selection->is_partial)
        return true;
    size_t count = count_up_to(selection, path);
    return count > 0 && path_within(path, selection->paths.items[count - 1]);
}

strings selection_names_in(struct arena *arena, const struct selection *selection,
                           const char *folder)
{
    strings names = {0};
    for (size_t i = count_up_to(selection, folder); i < selection->paths.count; i++) {
        const char *path = selection->paths.items[i];
        if (*folder && !path_within(path, folder))
            break;
        const char *rest = path + strlen(folder);
        rest += strspn(rest, "/");
        const char *name = arena_slice(arena, rest, strcspn(rest, "/"));
        if (!names.count || !equal(names.items[names.count - 1], name))
            *vec_push(arena, &names) = name;
    }
    return names;
}

int selection_fail_unmatched(const char *path, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    return fail(err, ENOENT,
                "nothing is pending at %s (give paths as sbx-ctl diff --summary shows them)",
                quote_word(&arena, path));
}
