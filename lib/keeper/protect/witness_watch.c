/*
 * Spares a look its lstat of each witness, where there are thousands and inotify reports no change.
 *
 * Each witness on the host has a watch on its own inode, so a write through another name is
 * reported too. Each folder on the way from the top of its project has one, so a rename is. No name
 * outside a stand-in can lead into it, so there the folders report for their files. A write through
 * a mapping is reported only as an open and a close, so the watch counts only while no process is
 * left.
 */
#include "common/base/path.h"
#include "common/base/text_set.h"
#include "common/host/inotify_use.h"
#include "keeper/protect/protect_parts.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#define ANY_INODE (IN_ATTRIB | IN_MOVE_SELF | IN_DELETE_SELF | IN_DONT_FOLLOW)
#define FILE_EVENTS (ANY_INODE | IN_MODIFY | IN_OPEN | IN_CLOSE_WRITE)
#define ENTRY_EVENTS (IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR)
#define STAND_IN_EVENTS (FILE_EVENTS | ENTRY_EVENTS)
#define FOLDER_EVENTS (ANY_INODE | ENTRY_EVENTS)
/* A user has few inotify instances, so one is taken only where a look would be felt. */
enum { WATCHED_FROM = 400 };
/* So many sandboxes together may have the watches that one tree may. */
enum { SANDBOXES_IN_A_SHARE = 4 };

struct arming {
    struct protector *protector;
    struct arena arena;
    struct text_set folders; /* Those that have their watch, as have all above them. */
};

static bool add_watch(struct witness_watch *watch, const char *path, uint32_t events)
{
    if (watch->newest >= watch->allowed)
        return false;
    int number = inotify_add_watch(watch->events, path, events | IN_MASK_ADD);
    if (number < 0)
        return false;
    watch->newest = larger(watch->newest, (size_t)number);
    return true;
}

/* From the top down, so that no folder can be swapped unnoticed above one that has its watch. */
static bool watch_way(struct arming *arming, const char *top, const char *folder, uint32_t events)
{
    struct statfs system;
    if (text_set_has(&arming->folders, folder))
        return true;
    if (!equal(folder, top) && !watch_way(arming, top, path_parent(&arming->arena, folder), events))
        return false;
    if (statfs(folder, &system) < 0 || !file_system_is_local((unsigned long)system.f_type))
        return false;
    if (!add_watch(&arming->protector->watch, folder, events))
        return false;
    (void)text_set_add(&arming->folders, folder);
    return true;
}

static bool watch_on_host(struct arming *arming, const struct witness *witness)
{
    struct arena *arena = &arming->arena;
    const char *path = witness->path;
    const struct project *project = project_around(arming->protector, path);
    if (!project || !path_below(path, project->path))
        return false;
    if (!equal(path, path_clean(arena, "/", path)))
        return false;
    const char *folder = S_ISDIR(witness->mode) ? path : path_parent(arena, path);
    if (arena->failed || !watch_way(arming, project->path, folder, FOLDER_EVENTS))
        return false;
    if (!witness->mode || S_ISDIR(witness->mode))
        return true;
    return add_watch(&arming->protector->watch, path, FILE_EVENTS);
}

static bool watch_in_stand_in(struct arming *arming, const struct witness *witness)
{
    struct arena *arena = &arming->arena;
    /* With the dot, this names the stand-ins' folder and not the link to it. */
    const char *top = arena_printf(arena, "/proc/self/fd/%d/.", witness->dir);
    const char *path = path_join(arena, top, witness->path);
    const char *folder = S_ISDIR(witness->mode) ? path : path_parent(arena, path);
    if (arena->failed)
        return false;
    return watch_way(arming, top, folder, STAND_IN_EVENTS);
}

static bool watch_witness(struct arming *arming, const struct witness *witness)
{
    /* Only a command can change a stand-in, and none has run since the last look. */
    if (witness->dir != AT_FDCWD)
        return watch_in_stand_in(arming, witness);
    /* The file may have changed before it had its watch. */
    return watch_on_host(arming, witness) && witness_holds(witness);
}

static void offer(struct arming *arming, struct witnesses *witnesses)
{
    if (!witnesses->are_reliable || witnesses->were_offered)
        return;
    witnesses->were_offered = true;
    each (witness, witnesses->list)
        witness->is_watched = watch_witness(arming, witness);
}

static size_t count_witnesses(const struct protector *protector)
{
    size_t count = protector->view.witnesses.list.count;
    each_watched (file, protector)
        count += file->witnesses.list.count;
    return count;
}

bool witness_watch_is_worthwhile(const struct protector *protector)
{
    return count_witnesses(protector) >= WATCHED_FROM;
}

static bool open_watch(struct protector *protector)
{
    struct witness_watch *watch = &protector->watch;
    if (watch->events >= 0)
        return true;
    each (project, protector->projects)
        if (lstat((*project)->path, &(*project)->watched_top) < 0)
            return false;
    watch->allowed = inotify_share_of_watches() / SANDBOXES_IN_A_SHARE;
    watch->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return watch->events >= 0;
}

void witness_watch_extend(struct protector *protector)
{
    struct arming arming = {.protector = protector};
    if (protector->had_processes || !witness_watch_is_worthwhile(protector))
        return;
    if (!open_watch(protector))
        return;
    offer(&arming, &protector->view.witnesses);
    each_watched (file, protector)
        offer(&arming, &file->witnesses);
    text_set_free(&arming.folders);
    arena_free(&arming.arena);
}

/* No watch tells of a folder above a project that is renamed. */
static bool projects_are_in_place(const struct protector *protector)
{
    each (project, protector->projects) {
        const struct stat *watched = &(*project)->watched_top;
        struct stat now;
        if (lstat((*project)->path, &now) < 0)
            return false;
        if (now.st_dev != watched->st_dev || now.st_ino != watched->st_ino)
            return false;
    }
    return true;
}

/* Returns whether there was any. What a busy writer adds meanwhile is left for the next look. */
static bool discard_events(int events)
{
    enum { READS_MAX = 64 };
    char bytes[16 * KIB];
    if (read(events, bytes, sizeof bytes) < 0)
        return errno != EAGAIN;
    for (int count = 1; count < READS_MAX; count++)
        if (read(events, bytes, sizeof bytes) < 0)
            break;
    return true;
}

void witness_watch_begin_look(struct protector *protector)
{
    struct witness_watch *watch = &protector->watch;
    watch->was_silent = false;
    if (watch->events < 0 || protector->has_processes)
        return;
    if (!discard_events(watch->events))
        watch->was_silent = projects_are_in_place(protector);
}

bool witness_watch_is_silent(const struct protector *protector)
{
    struct pollfd events = {.fd = protector->watch.events, .events = POLLIN};
    if (events.fd < 0 || protector->has_processes || poll(&events, 1, 0) != 0)
        return false;
    return projects_are_in_place(protector);
}

bool witness_watch_holds(const struct protector *protector, const struct witnesses *witnesses)
{
    if (protector->watch.was_silent)
        return witnesses_hold_if_unwatched(witnesses);
    return witnesses_hold(witnesses);
}
