/*
 * Screens the paths that a hint might name.
 *
 * A command can print any path, and whoever reads the hint may follow it. So a path is refused
 * unless it is plainly ordinary: in no store, above none, no dotfile, no socket, and readable by
 * everybody.
 */
#include "caller/report/screen.h"

#include "caller/plan/secret_stores.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/protect/protected.h"

#include <fnmatch.h>

enum { LINKS_MAX = 8, STEPS_MAX = 64, ENTRIES_MAX = 512, DEPTH_MAX = 16 };

enum relation { APART, INSIDE, ABOVE };

/* Moves the first component of *path into `name`. Returns false at the end. */
static bool take_component(const char **path, char name[NAME_MAX + 1])
{
    *path += strspn(*path, "/");
    size_t length = strcspn(*path, "/");
    size_t kept = smaller(length, NAME_MAX);
    memcpy(name, *path, kept);
    name[kept] = '\0';
    *path += length;
    return length > 0;
}

static bool is_backup_of(const char *name, const char *original)
{
    const char *suffix = after(name, original);
    if (!suffix)
        return false;
    return *suffix == '.' || *suffix == '~';
}

static enum relation relate(const char *path, const char *store)
{
    char name[NAME_MAX + 1];
    char pattern[NAME_MAX + 1];
    while (take_component(&store, pattern)) {
        if (!take_component(&path, name))
            return ABOVE;
        if (!*store && is_backup_of(name, pattern))
            return INSIDE;
        if (!equal(pattern, name) && fnmatch(pattern, name, 0) != 0)
            return APART;
    }
    return INSIDE;
}

static bool is_inside(const char *path, const strings *stores)
{
    each (store, *stores)
        if (relate(path, *store) == INSIDE)
            return true;
    return false;
}

static bool is_apart(const char *path, const strings *stores)
{
    each (store, *stores)
        if (relate(path, *store) != APART)
            return false;
    return true;
}

static bool is_named_as_socket(const char *path)
{
    return ends_with(path, ".sock") || ends_with(path, ".socket");
}

static bool has_dotfile(const char *path)
{
    return strstr(path, "/.") != NULL;
}

/*
 * Follows `path` as the kernel would, and adds each place on the way to `steps`. Unlike realpath it
 * also follows a link to nothing, and starts no automount. Returns the end, or NULL if it is too
 * far.
 */
static const char *trace(struct arena *arena, const char *path, strings *steps)
{
    char name[NAME_MAX + 1];
    const char *here = "/";
    bool exists = true;
    int links = 0;
    while (take_component(&path, name)) {
        if (links > LINKS_MAX || steps->count == STEPS_MAX)
            return NULL;
        const char *next = path_clean(arena, here, name);
        *vec_push(arena, steps) = next;
        struct stat status;
        if (exists)
            exists = lstat(next, &status) == 0;
        if (!exists || !S_ISLNK(status.st_mode)) {
            here = next;
            continue;
        }
        const char *target = path_link(arena, AT_FDCWD, next);
        if (!target)
            return NULL;
        if (*target == '/')
            here = "/";
        path = path_join(arena, target, path);
        links++;
    }
    return here;
}

static const strings *stores(struct screen *screen)
{
    if (!screen->stores.count)
        screen->stores = sensitive_paths_list(screen->arena, screen->resolved);
    return &screen->stores;
}

/* A store, or a folder above it, may be a link into a folder of dotfiles. */
static const strings *linked_stores(struct screen *screen)
{
    if (screen->linked_stores.count)
        return &screen->linked_stores;
    each (store, *stores(screen)) {
        strings steps = {0};
        const char *real = trace(screen->arena, *store, &steps);
        *vec_push(screen->arena, &screen->linked_stores) = *store;
        if (real && !equal(real, *store))
            *vec_push(screen->arena, &screen->linked_stores) = real;
    }
    return &screen->linked_stores;
}

/* If memory ran out, a store may be missing from the list, so no path is known to be harmless. */
static bool is_list_incomplete(const struct screen *screen)
{
    return screen->arena->failed;
}

/* A command could swap a harmless file there for a link to a secret before the hint is followed. */
static bool commands_can_change(const struct plan *plan, const char *path)
{
    each (mount, plan->mounts) {
        const char *source = mount_shows(mount);
        if (!(mount->flags & MOUNT_WRITABLE))
            continue;
        if (source && path_within(path, source))
            return true;
    }
    return false;
}

/* Returns where `path` leads, and its status, unless it is missing or the way is not safe. */
static const char *reach(struct screen *screen, const char *path, struct stat *status)
{
    strings steps = {0};
    const char *real = trace(screen->arena, path, &steps);
    if (!real)
        return NULL;
    if (lstat(real, status) < 0)
        return NULL;
    each (step, steps) {
        /* Debian reaches many programs through these links. */
        if (strcmp(*step, "/etc") == 0 || path_within(*step, "/etc/alternatives"))
            continue;
        if (is_inside(*step, linked_stores(screen)))
            return NULL;
        if (commands_can_change(screen->plan, *step))
            return NULL;
    }
    if (!is_apart(real, linked_stores(screen)) || is_list_incomplete(screen))
        return NULL;
    return real;
}

static bool is_public(const struct stat *status)
{
    bool is_plain = S_ISREG(status->st_mode) || S_ISDIR(status->st_mode);
    return is_plain && (status->st_mode & S_IROTH);
}

/* Links are passed over, since one in a mount leads nowhere on the host. */
static enum screening screen_folder(int parent, const char *name, int depth, size_t *entries)
{
    if (depth > DEPTH_MAX)
        return SCREEN_UNNAMED;
    cleanup_dir DIR *dir = dir_open(parent, name);
    if (!dir)
        return SCREEN_REFUSED;
    enum screening result = SCREEN_NAMED;
    each_entry (entry, dir) {
        if (*entries == ENTRIES_MAX)
            return SCREEN_UNNAMED;
        *entries += 1;
        struct stat status;
        if (file_look(dirfd(dir), entry->d_name, &status) < 0)
            continue;
        if (S_ISLNK(status.st_mode))
            continue;
        if (!is_public(&status))
            return SCREEN_REFUSED;
        enum screening below = SCREEN_NAMED;
        if (S_ISDIR(status.st_mode))
            below = screen_folder(dirfd(dir), entry->d_name, depth + 1, entries);
        if (below == SCREEN_REFUSED)
            return SCREEN_REFUSED;
        if (below == SCREEN_UNNAMED || entry->d_name[0] == '.')
            result = SCREEN_UNNAMED;
    }
    return result;
}

bool screen_is_hidden(const struct screen *screen, const char *path)
{
    each (pattern, screen->plan->hidden)
        if (fnmatch(*pattern, path, FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

bool screen_is_store(struct screen *screen, const char *path)
{
    if (is_inside(path, linked_stores(screen)))
        return true;
    return is_list_incomplete(screen);
}

bool screen_text(struct screen *screen, const char *path)
{
    if (has_dotfile(path) || is_named_as_socket(path))
        return false;
    if (!is_apart(path, stores(screen)))
        return false;
    if (protected_name(path + 1))
        return false;
    return !is_list_incomplete(screen);
}

enum screening screen_mount(struct screen *screen, const char *path)
{
    if (!screen_text(screen, path))
        return SCREEN_REFUSED;
    struct stat status;
    const char *real = reach(screen, path, &status);
    if (!real)
        return SCREEN_REFUSED;
    if (!screen_text(screen, real) || !is_public(&status))
        return SCREEN_REFUSED;
    enum screening result = SCREEN_NAMED;
    size_t entries = 0;
    if (S_ISDIR(status.st_mode))
        result = screen_folder(AT_FDCWD, real, 0, &entries);
    if (result == SCREEN_NAMED && !quote_is_word(path))
        return SCREEN_UNNAMED;
    return result;
}

/* A read-only mount does not keep a command from connecting to a socket in it. */
static bool holds_socket(int parent, const char *name, int depth, size_t *entries)
{
    cleanup_dir DIR *dir = dir_open(parent, name);
    each_entry (entry, dir) {
        if (*entries == ENTRIES_MAX || depth > DEPTH_MAX)
            return false;
        *entries += 1;
        if (entry->d_type == DT_SOCK)
            return true;
        if (entry_is_folder(dir, entry) &&
            holds_socket(dirfd(dir), entry->d_name, depth + 1, entries))
            return true;
    }
    return false;
}

/* Shells and tools keep their settings, and so their tokens, in such files. */
static bool is_dotfile_at_home(const struct screen *screen, const char *path,
                               const struct stat *status)
{
    const char *home = screen->resolved->caller_home;
    const char *rest = home ? path_within(path, home) : NULL;
    return rest && after(rest, "/.") && !strchr(rest + 1, '/') && !S_ISDIR(status->st_mode);
}

bool screen_for_policy(struct screen *screen, const char *path)
{
    struct stat status;
    size_t entries = 0;
    const char *real = reach(screen, path, &status);
    if (!real ||
        index_of(WORDS("/", "/tmp", "/var/tmp", "/opt", "/srv", "/mnt", "/media"), real) >= 0)
        return false;
    if (is_dotfile_at_home(screen, real, &status) || after(path_name(real), ".env"))
        return false;
    if (S_ISDIR(status.st_mode))
        return !holds_socket(AT_FDCWD, real, 0, &entries);
    return is_public(&status);
}

bool screen_program(struct screen *screen, const char *path)
{
    struct stat status;
    const char *real = reach(screen, path, &status);
    if (!real || !S_ISREG(status.st_mode))
        return false;
    return access(real, X_OK) == 0;
}
