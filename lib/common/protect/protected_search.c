/* Lists a protected path with the links that lead to it, and keeps the search within its bounds. */
#include "common/protect/protected_search.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/route.h"

/* Without these bounds, a command could make the search last for as long as it likes. */
enum { FOLDERS_MAX = 4096, ENTRIES_MAX = 65536, DEPTH_MAX = 12 };

enum { OWNER_MAY_LIST = S_IRUSR | S_IXUSR };

bool protected_is_listed(const protected_list *files, const char *path)
{
    each (file, *files)
        if (equal(file->path, path))
            return true;
    return false;
}

/* Whether a command's writes in this mount reach the host. */
static bool writes_through(const struct mount *mount)
{
    if (mount->kind != MOUNT_BIND)
        return false;
    return (mount->flags & MOUNT_WRITABLE) && !(mount->flags & MOUNT_OVERLAID);
}

const struct mount *search_writable_around(const struct plan *plan, const char *path,
                                           unsigned flags)
{
    each (mount, plan->mounts) {
        if (!writes_through(mount) || (mount->flags & flags) != flags)
            continue;
        if (path_within(path, mount->source))
            return mount;
    }
    return NULL;
}

/* Only a folder that a command could have locked is touched. */
static int unlock_folder(struct protected_search *search, const char *folder)
{
    struct stat status;
    if (!search_writable_around(search->plan, folder, 0))
        return -1;
    if (search_look(search, folder, &status) < 0)
        return -1;
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return -1;
    return file_set_mode(AT_FDCWD, folder, status.st_mode | OWNER_MAY_LIST);
}

int search_look(struct protected_search *search, const char *path, struct stat *status)
{
    if (file_look(AT_FDCWD, path, status) == 0)
        return 0;
    if (errno != EACCES)
        return -1;
    if (unlock_folder(search, path_parent(search->arena, path)) < 0)
        return -1;
    return file_look(AT_FDCWD, path, status);
}

/* Whether --unprotect names `path` or a folder above it. */
static bool is_lifted(const struct protected_search *search, const char *path)
{
    each (lifted, search->plan->protection.lifted)
        if (path_within(path, *lifted))
            return true;
    return false;
}

/* Whether --unprotect names something below `path`. */
static bool holds_lifted(const struct protected_search *search, const char *path)
{
    each (lifted, search->plan->protection.lifted)
        if (path_below(*lifted, path))
            return true;
    return false;
}

bool search_is_settled(const struct protected_search *search, const char *path)
{
    return protected_is_listed(&search->found.files, path) || is_lifted(search, path);
}

void search_add(struct protected_search *search, const char *path, enum if_new if_new)
{
    *vec_push(search->arena, &search->found.files) =
        (struct protected_file){.path = path, .redirects = if_new == SET_ASIDE_IF_NEW};
}

static bool is_link(const char *path)
{
    struct stat status;
    if (file_look(AT_FDCWD, path, &status) < 0)
        return false;
    return S_ISLNK(status.st_mode);
}

/* A command could replace such a link, and so lead the host to its own file. */
static void protect_links(struct protected_search *search, const struct route *route,
                          enum if_new if_new)
{
    each (waypoint, route->waypoints) {
        if (!is_link(*waypoint) || search_is_settled(search, *waypoint))
            continue;
        if (search_writable_around(search->plan, *waypoint, 0))
            search_add(search, *waypoint, if_new);
    }
}

void search_remember_absent(struct protected_search *search, const char *path)
{
    if (is_lifted(search, path) || !search_writable_around(search->plan, path, 0))
        return;
    struct route route = route_find(search->arena, "/", path);
    if (route.exists || route.blocked)
        return;
    protect_links(search, &route, REPORT_IF_NEW);
    *vec_push(search->arena, &search->found.absent) = route.end;
}

void search_protect_in(struct protected_search *search, const char *folder, const char *name,
                       enum if_new if_new)
{
    search_protect(search, path_join(search->arena, folder, name), if_new);
}

static void protect_each_entry(struct protected_search *search, const char *folder)
{
    strings names = {0};
    (void)dir_names(search->arena, AT_FDCWD, folder, &names);
    each (name, names)
        search_protect_in(search, folder, *name, REPORT_IF_NEW);
}

void search_protect(struct protected_search *search, const char *path, enum if_new if_new)
{
    struct arena *arena = search->arena;
    struct stat status;
    if (search_look(search, path, &status) < 0) {
        if (if_new == SET_ASIDE_IF_NEW)
            search_remember_absent(search, path);
        return;
    }
    if (search_is_settled(search, path) || !search_writable_around(search->plan, path, 0))
        return;

    const char *parent = path_parent(arena, path);
    const char *real_parent = path_real(arena, parent);
    if (!equal(real_parent, parent)) {
        struct route route = route_find(arena, "/", parent);
        protect_links(search, &route, if_new);
        if (real_parent)
            search_protect_in(search, real_parent, path_name(path), if_new);
        return;
    }
    if (S_ISDIR(status.st_mode) && holds_lifted(search, path)) {
        protect_each_entry(search, path);
        return;
    }
    search_add(search, path, if_new);
    if (!S_ISLNK(status.st_mode))
        return;
    const char *target = path_real(arena, path);
    if (target)
        search_protect(search, target, REPORT_IF_NEW);
}

bool search_is_too_deep(struct protected_search *search, const char *path, int depth)
{
    if (depth <= DEPTH_MAX)
        return false;
    search->found.unsearched = path;
    return true;
}

bool search_first_visit(struct protected_search *search, const char *path, int depth)
{
    if (strings_have(&search->visited, path) || search_is_too_deep(search, path, depth))
        return false;
    if (!search_writable_around(search->plan, path, MOUNT_PROJECT))
        return false;
    strings_add(search->arena, &search->visited, path);
    return true;
}

strings search_subfolders(struct protected_search *search, const char *folder)
{
    struct stat status;
    strings found = {0};
    if (search_look(search, folder, &status) < 0)
        return found;
    if (!S_ISDIR(status.st_mode))
        return found;
    bool is_locked = (status.st_mode & OWNER_MAY_LIST) != OWNER_MAY_LIST;
    if (is_locked && status.st_uid == geteuid())
        (void)file_set_mode(AT_FDCWD, folder, status.st_mode | OWNER_MAY_LIST);
    cleanup_dir DIR *listing = dir_open(AT_FDCWD, folder);
    size_t entries = 0;
    each_entry (entry, listing) {
        if (entries == ENTRIES_MAX || found.count == FOLDERS_MAX) {
            search->found.unsearched = folder;
            break;
        }
        entries++;
        if (entry_is_folder(listing, entry))
            *vec_push(search->arena, &found) = path_join(search->arena, folder, entry->d_name);
    }
    return found;
}
