/* Follows a program's path as the kernel does, and checks each step. */
#include "caller/plan/host_program.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/user.h"

/* By inode, so that another mount of the same folder counts too. */
static const char *place_at(const char *path, const strings *places)
{
    struct stat here;
    struct stat there;
    if (file_look(AT_FDCWD, path, &here) < 0)
        return NULL;
    each (place, *places) {
        if (file_follow(*place, &there) < 0)
            continue;
        if (here.st_dev == there.st_dev && here.st_ino == there.st_ino)
            return *place;
    }
    return NULL;
}

const char *place_on_the_way(struct arena *arena, const char *path, const strings *places)
{
    const char *reached = "/";
    for (int links = 0; links <= PATH_LINKS_MAX;) {
        const char *place = place_at(reached, places);
        path += strspn(path, "/");
        if (place || !*path)
            return place;
        size_t length = strcspn(path, "/");
        const char *next = path_clean(arena, reached, arena_slice(arena, path, length));
        const char *target = path_link(arena, AT_FDCWD, next);
        path += length;
        if (!target) {
            reached = next;
            continue;
        }
        links++;
        path = arena_printf(arena, "%s%s", target, path);
        if (*target == '/')
            reached = "/";
    }
    /* The kernel gives up here too, so the path leads to no program. */
    return NULL;
}

bool is_program(const char *path)
{
    return file_permits(path, X_OK) && !is_folder(path);
}

const char *host_program_find(struct arena *arena, const char *name, const char *search,
                              const strings *places, sbx_error **err)
{
    strings folders = strings_split(arena, search, ':');
    each (folder, folders) {
        const char *path = path_join(arena, *folder, name);
        if (**folder != '/' || !is_program(path))
            continue;
        const char *real = path_real(arena, path);
        if (!real)
            continue;
        /* The real path is what runs, and a link may have been changed between the two looks. */
        const char *place = place_on_the_way(arena, path, places);
        if (!place)
            place = place_on_the_way(arena, real, places);
        if (arena->failed)
            break;
        if (!place)
            return real;
        error_set(
            err, EPERM,
            "will not run %s on the host: it is reached through %s, which a sandboxed command "
            "may have written (install %s elsewhere, and take that folder off the PATH)",
            quote_word(arena, path), quote_word(arena, place), name);
        return NULL;
    }
    if (arena->failed)
        error_set(err, ENOMEM, "out of memory");
    else
        error_set(err, ENOENT, "%s is not on the PATH", name);
    return NULL;
}

const char *program_folder(struct arena *arena, const char *name, const char *search)
{
    strings folders = strings_split(arena, search, ':');
    each (folder, folders)
        if (**folder == '/' && is_program(path_join(arena, *folder, name)))
            return *folder;
    return NULL;
}

bool may_be_project(const char *folder, const char *home)
{
    if (home && path_within(home, folder))
        return false;
    return strlen(folder) > 1;
}

bool is_package(struct arena *arena, const char *folder)
{
    const char *const *marks = WORDS("package.json", "pyvenv.cfg", "pyproject.toml", "Cargo.toml",
                                     "go.mod", "composer.json", "Gemfile");
    for (; *marks; marks++)
        if (file_exists(AT_FDCWD, path_join(arena, folder, *marks)))
            return true;
    const char *parent = path_parent(arena, folder);
    return equal(parent, "/opt") || equal(path_name(folder), "site-packages");
}

strings likely_workspaces(struct arena *arena)
{
    strings places = {0};
    const char *home = user_home(arena);
    const char *current = path_real(arena, ".");
    if (home)
        home = path_real_so_far(arena, home);
    if (!current || path_within(current, "/usr"))
        return places;
    for (const char *folder = current; may_be_project(folder, home);
         folder = path_parent(arena, folder))
        if (folder == current || file_exists(AT_FDCWD, path_join(arena, folder, ".git")))
            strings_add(arena, &places, folder);
    return places;
}

const char *trusted_path(struct arena *arena, const strings *places)
{
    const char *callers = getenv("PATH");
    const char *trusted = SYSTEM_PATH;
    strings folders = strings_split(arena, text_or(callers, ""), ':');
    each (folder, folders)
        if (**folder == '/' && !place_on_the_way(arena, *folder, places))
            trusted = arena_printf(arena, "%s:%s", trusted, *folder);
    return trusted;
}
