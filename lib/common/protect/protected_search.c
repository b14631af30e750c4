/* Lists a protected path with the links that lead to it, and keeps the search within its bounds. */
#include "common/protect/protected_search.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/route.h"

/* Without these bounds, a command could make the search last for as long as it likes. */
enum { FOLDERS_MAX = 4096, ENTRIES_MAX = 65536, DEPTH_MAX = 12, STEPS_MAX = 32768 };
enum { FILES_MAX = 8192 };
#define SMALL_FOLDER (16 * KIB)

enum { OWNER_MAY_LIST = S_IRUSR | S_IXUSR };

const struct mount *writable_mount_around(const struct plan *plan, const char *path, unsigned flags)
{
    each (mount, plan->mounts) {
        if (!mount_writes_through(mount) || (mount->flags & flags) != flags)
            continue;
        if (path_within(path, mount->source))
            return mount;
    }
    return NULL;
}

void search_witness(struct protected_search *search, const char *path)
{
    /* One for each path is enough: the earliest shows every change that a later one would show. */
    if (!search->hooks || text_set_has(&search->witnessed, path))
        return;
    (void)text_set_add(&search->witnessed, path);
    witnesses_look(search->arena, &search->found->witnesses, AT_FDCWD, path);
}

/* Only a folder that a command could have locked is touched. */
static int unlock_folder(struct protected_search *search, const char *folder)
{
    struct stat status;
    if (!writable_mount_around(search->plan, folder, 0))
        return -1;
    if (search_look(search, folder, &status) < 0)
        return -1;
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return -1;
    return file_set_mode(AT_FDCWD, folder, status.st_mode | OWNER_MAY_LIST);
}

int search_look(struct protected_search *search, const char *path, struct stat *status)
{
    const char *parent = path_parent(search->arena, path);
    search_witness(search, parent);
    if (file_look(AT_FDCWD, path, status) == 0)
        return 0;
    if (errno != EACCES)
        return -1;
    if (unlock_folder(search, parent) < 0)
        return fail_with(EACCES);
    return file_look(AT_FDCWD, path, status);
}

bool protected_is_lifted(const struct plan *plan, const char *path)
{
    each (lifted, plan->protection.lifted)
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

static bool is_due(const struct protected_search *search, const char *path)
{
    if (!writable_mount_around(search->plan, path, 0))
        return false;
    return !protected_is_lifted(search->plan, path) && !text_set_has(&search->listed, path);
}

static void add(struct protected_search *search, const char *path, enum protected_kind kind)
{
    struct protected_file file = {.path = path, .kind = kind, .is_nested = search->depth > 0};
    if (search->found->files.count == FILES_MAX) {
        search->found->unsearched = path;
        return;
    }
    *vec_push(search->arena, &search->found->files) = file;
    (void)text_set_add(&search->listed, path);
    if (search->hooks && search->hooks->found)
        search->hooks->found(search->hooks->context, &file);
}

/* A command could replace such a link, and so lead the host to its own file. */
static bool protect_first_link(struct protected_search *search, const struct route *route)
{
    each (waypoint, route->waypoints) {
        struct stat status;
        if (search_look(search, *waypoint, &status) < 0)
            continue;
        if (S_ISLNK(status.st_mode) && is_due(search, *waypoint)) {
            add(search, *waypoint, PROTECTED_FILE);
            return search->found->files.count < FILES_MAX;
        }
    }
    return false;
}

/* A link that has just been found may be taken away, so the path is then followed again. */
static struct route follow_and_protect(struct protected_search *search, const char *path)
{
    for (;;) {
        struct route route = route_find(search->arena, "/", path);
        if (route.blocked && unlock_folder(search, route.blocked) == 0)
            route = route_find(search->arena, "/", path);
        if (search->arena->failed || !protect_first_link(search, &route))
            return route;
    }
}

const char *search_follow(struct protected_search *search, const char *path)
{
    struct stat status;
    struct route route = follow_and_protect(search, path);
    if (search_look(search, route.end, &status) < 0 || !route.exists)
        return NULL;
    return route.end;
}

void search_protect_in(struct protected_search *search, const char *folder, const char *name,
                       enum protected_kind kind)
{
    const char *path = path_join(search->arena, folder, name);
    struct stat status;
    /* Most are missing, and one look tells that where no link can lie on the way. */
    if (!strchr(name, '/') && search_look(search, path, &status) < 0)
        *vec_push(search->arena, &search->found->absent) = path;
    else
        search_protect(search, path, kind);
}

static void protect_each_entry(struct protected_search *search, const char *folder)
{
    strings names = search_list(search, folder, false).names;
    each (name, names)
        search_protect_in(search, folder, *name, PROTECTED_FILE);
}

void search_protect(struct protected_search *search, const char *path, enum protected_kind kind)
{
    struct stat status;
    struct route route = follow_and_protect(search, path);
    if (!writable_mount_around(search->plan, route.end, 0))
        return;
    if (search_look(search, route.end, &status) < 0) {
        *vec_push(search->arena, &search->found->absent) = route.end;
        return;
    }
    if (!is_due(search, route.end))
        return;
    if (S_ISDIR(status.st_mode) && holds_lifted(search, route.end))
        protect_each_entry(search, route.end);
    else
        add(search, route.end, kind);
}

bool search_may_go_on(struct protected_search *search, const char *path)
{
    search->steps++;
    if (search->depth <= DEPTH_MAX && search->steps <= STEPS_MAX)
        return true;
    search->found->unsearched = path;
    return false;
}

bool search_first_visit(struct protected_search *search, const char *path)
{
    if (!writable_mount_around(search->plan, path, MOUNT_PROJECT))
        return false;
    if (!search_may_go_on(search, path) || text_set_has(&search->visited, path))
        return false;
    (void)text_set_add(&search->visited, path);
    return true;
}

static void add_to_listing(struct arena *arena, const char *folder, DIR *dir,
                           const struct dirent *entry, struct listing *listing)
{
    strings_add(arena, &listing->names, entry->d_name);
    bool may_be_link = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
    if (entry_is_folder(dir, entry))
        *vec_push(arena, &listing->folders) = path_join(arena, folder, entry->d_name);
    else if (may_be_link && path_link(arena, dirfd(dir), entry->d_name))
        *vec_push(arena, &listing->links) = path_join(arena, folder, entry->d_name);
}

struct listing search_list(struct protected_search *search, const char *folder, bool only_if_small)
{
    struct listing listing = {0};
    struct stat status;
    search_witness(search, folder);
    if (file_look(AT_FDCWD, folder, &status) < 0 || !S_ISDIR(status.st_mode))
        return listing;
    if ((status.st_mode & OWNER_MAY_LIST) != OWNER_MAY_LIST)
        (void)unlock_folder(search, folder);
    if (only_if_small && (uint64_t)status.st_size > SMALL_FOLDER)
        return listing;
    cleanup_dir DIR *dir = dir_open(AT_FDCWD, folder);
    each_entry (entry, dir) {
        if (listing.names.count == ENTRIES_MAX || listing.folders.count == FOLDERS_MAX) {
            if (!only_if_small)
                search->found->unsearched = folder;
            return listing;
        }
        add_to_listing(search->arena, folder, dir, entry, &listing);
    }
    listing.is_whole = dir != NULL;
    return listing;
}
