/* For --learn: notes the paths that a command's calls will fail on, though the host has them. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "keeper/keeper.h"
#include "keeper/stopped_paths.h"

#include <sys/statvfs.h>

#define NONE NO_ARGUMENT
enum { PATHS_MAX = 2048 };
enum intent { LOOKS, OPENS, CREATES, EXECUTES };

/* The flags of an open follow its path. */
static const struct lookup_shape {
    const char *name;
    int dir, path;
    enum intent intent;
} shapes[] = {
    {"access", NONE, 0, LOOKS},    {"chdir", NONE, 0, LOOKS},   {"creat", NONE, 0, CREATES},
    {"execve", NONE, 0, EXECUTES}, {"faccessat", 0, 1, LOOKS},  {"faccessat2", 0, 1, LOOKS},
    {"lstat", NONE, 0, LOOKS},     {"mkdir", NONE, 0, CREATES}, {"mkdirat", 0, 1, CREATES},
    {"newfstatat", 0, 1, LOOKS},   {"open", NONE, 0, OPENS},    {"openat", 0, 1, OPENS},
    {"readlink", NONE, 0, LOOKS},  {"readlinkat", 0, 1, LOOKS}, {"stat", NONE, 0, LOOKS},
    {"statx", 0, 1, LOOKS},
};

struct lookup {
    const struct plan *plan;
    struct run *run;
    struct arena arena;
    struct stopped_path path;
    const char *whole;
    bool writes, creates, executes;
};

static void note(struct lookup *lookup, strings *list, const char *path)
{
    if (list->count < PATHS_MAX)
        strings_add_once(&lookup->run->arena, list, path);
    else
        lookup->run->result.findings.flags |= FOUND_TOO_MANY_LOOKUPS;
}

static bool note_if_on_host(struct lookup *lookup, const char *path)
{
    if (access(plan_path_outside(&lookup->arena, lookup->plan, path), F_OK) < 0)
        return false;
    note(lookup, &lookup->run->result.missing, path);
    return true;
}

static void check_mount(struct lookup *lookup, int fd)
{
    struct statvfs mounted;
    if (fstatvfs(fd, &mounted) < 0)
        return;
    if (lookup->writes && (mounted.f_flag & ST_RDONLY))
        note(lookup, &lookup->run->result.unwritable, lookup->whole);
    if (lookup->executes && (mounted.f_flag & ST_NOEXEC))
        note(lookup, &lookup->run->result.unexecutable, lookup->whole);
}

static void check_new_file(struct lookup *lookup)
{
    const char *parent = path_parent(&lookup->arena, lookup->whole);
    cleanup_fd int folder = stopped_path_open(&lookup->path, parent, 0);
    if (folder >= 0)
        check_mount(lookup, folder);
    else if (errno == ENOENT && note_if_on_host(lookup, parent))
        note(lookup, &lookup->run->result.unwritable, lookup->whole);
}

/* Such a call does not fail, whatever the host has under the same name. */
static bool will_create(struct lookup *lookup)
{
    struct statvfs mounted;
    if (!lookup->creates)
        return false;
    const char *parent = path_parent(&lookup->arena, lookup->whole);
    cleanup_fd int folder = stopped_path_open(&lookup->path, parent, 0);
    if (folder < 0 || fstatvfs(folder, &mounted) < 0)
        return false;
    return !(mounted.f_flag & ST_RDONLY);
}

static void check_path(struct lookup *lookup, enum intent intent)
{
    struct stat status;
    cleanup_fd int fd = stopped_path_open(&lookup->path, lookup->path.text, 0);
    if (fd >= 0) {
        /* A device takes writes on any mount, and a folder that exists needs no making. */
        if (intent != LOOKS && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
            check_mount(lookup, fd);
        return;
    }
    if (errno != ENOENT || will_create(lookup))
        return;
    if (note_if_on_host(lookup, lookup->whole))
        return;
    if (lookup->writes)
        check_new_file(lookup);
    /* Every search of the PATH comes by here, and the caller's own PATH may have the program. */
    else if (equal(path_parent(&lookup->arena, lookup->whole), "/usr/bin"))
        note(lookup, &lookup->run->result.missing, lookup->whole);
}

static const struct lookup_shape *find_shape(const char *name)
{
    for (size_t i = 0; i < COUNT(shapes); i++)
        if (equal(shapes[i].name, name))
            return &shapes[i];
    return NULL;
}

void lookups_note(const struct plan *plan, struct run *run, const char *name,
                  const struct seccomp_notif *notice)
{
    const struct lookup_shape *shape = find_shape(name);
    struct lookup lookup = {.plan = plan, .run = run};
    if (!shape || !run || !stopped_path_read(notice, shape->dir, shape->path, &lookup.path))
        return;
    if (!*lookup.path.text)
        return;
    lookup.executes = shape->intent == EXECUTES;
    lookup.writes = lookup.creates = shape->intent == CREATES;
    if (shape->intent == OPENS) {
        uint64_t flags = notice->data.args[shape->path + 1];
        lookup.writes = flags & (O_WRONLY | O_RDWR | O_CREAT);
        lookup.creates = flags & O_CREAT;
    }
    const char *whole = stopped_path_whole(&lookup.arena, &lookup.path, lookup.path.text);
    lookup.whole = path_clean(&lookup.arena, "/", text_or(whole, "/"));
    if (!path_within(lookup.whole, "/proc") && !path_within(lookup.whole, "/sys"))
        check_path(&lookup, shape->intent);
    arena_free(&lookup.arena);
}
