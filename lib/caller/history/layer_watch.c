/* Keeps an inotify watch on each folder of the layers, and on the host's folder of the same path.
 */
#include "caller/history/layer_watch.h"

#include "caller/changes/owner.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/host/inotify_use.h"

#include <sys/inotify.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

#define NEW_NAMES (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)
/* A write through a mapping is reported only when the file is closed. */
#define EVENTS (NEW_NAMES | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE)
/* With more paths than this, looking everywhere costs little more. */
enum { TOUCHED_MAX = 20000 };

struct watched_folder {
    char *path; /* NULL if this descriptor is not in use. */
    enum watch_side side;
};

/* Before Linux 6.5, a write through overlayfs is not reported in the upper layer. */
static bool kernel_reports_upper_writes(void)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "6.5") >= 0;
}

static bool is_local(int folder)
{
    struct statfs system;
    return fstatfs(folder, &system) == 0 && file_system_is_local((unsigned long)system.f_type);
}

bool layer_watch_start(struct layer_watch *watch, const int *roots, size_t count)
{
    if (watch->is_refused)
        return false;
    watch->is_refused = !kernel_reports_upper_writes();
    for (size_t i = 0; i < count; i++)
        if (roots[i] >= 0 && !is_local(roots[i]))
            watch->is_refused = true;
    if (watch->is_refused)
        return false;
    watch->watches_allowed = inotify_share_of_watches();
    watch->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    return watch->events >= 0;
}

void layer_watch_stop(struct layer_watch *watch)
{
    fd_close(&watch->events);
    for (size_t i = 0; i < watch->capacity; i++)
        free(watch->folders[i].path);
    free(watch->folders);
    for (size_t side = 0; side < WATCH_SIDES; side++)
        touched_paths_free(&watch->touched[side]);
    *watch = (struct layer_watch){.events = -1, .is_refused = watch->is_refused};
}

static void give_up(struct layer_watch *watch)
{
    watch->is_refused = true;
    layer_watch_stop(watch);
}

struct watch_request {
    int events, root;
    const char *path;
};

static int try_watch(void *context)
{
    const struct watch_request *request = context;
    char link[32];
    cleanup_fd int folder = open_beneath(request->root, request->path, O_PATH | O_DIRECTORY);
    if (folder < 0)
        return -1;
    snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    return inotify_add_watch(request->events, link, EVENTS | IN_ONLYDIR);
}

static int make_room(struct layer_watch *watch, size_t descriptor)
{
    if (descriptor < watch->capacity)
        return 0;
    size_t capacity = 2 * descriptor + 1;
    struct watched_folder *folders = reallocarray(watch->folders, capacity, sizeof *folders);
    if (!folders)
        return -1;
    memset(folders + watch->capacity, 0, (capacity - watch->capacity) * sizeof *folders);
    watch->folders = folders;
    watch->capacity = capacity;
    return 0;
}

static void forget_folder(struct layer_watch *watch, struct watched_folder *folder)
{
    if (folder->path)
        watch->watches--;
    free(folder->path);
    folder->path = NULL;
}

void layer_watch_add(struct layer_watch *watch, enum watch_side side, int root, const char *path)
{
    if (watch->events < 0)
        return;
    int descriptor = as_owner(try_watch, &(struct watch_request){watch->events, root, path});
    /* The folder has just gone, and the watch on its parent says so. */
    if (descriptor < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP))
        return;
    if (descriptor < 0 || make_room(watch, (size_t)descriptor) < 0) {
        give_up(watch);
        return;
    }
    /* A folder that was renamed keeps its descriptor. */
    struct watched_folder *folder = &watch->folders[descriptor];
    forget_folder(watch, folder);
    *folder = (struct watched_folder){strdup(path), side};
    watch->watches++;
    if (!folder->path || watch->watches > watch->watches_allowed)
        give_up(watch);
}

static void add_touched(struct touched_paths *touched, strings *list, const char *folder,
                        const char *name)
{
    if (list->count >= TOUCHED_MAX)
        touched->is_complete = false;
    if (touched->is_complete)
        *vec_push(&touched->arena, list) = path_join(&touched->arena, folder, name);
}

void layer_watch_suspect(struct layer_watch *watch, const char *path)
{
    struct touched_paths *touched = &watch->touched[ON_HOST];
    add_touched(touched, &touched->trees, "", path);
}

static void lose_events(struct layer_watch *watch)
{
    for (size_t side = 0; side < WATCH_SIDES; side++)
        watch->touched[side].is_complete = false;
}

static void take_event(struct layer_watch *watch, const struct inotify_event *event,
                       const char *name)
{
    if (event->mask & IN_Q_OVERFLOW)
        lose_events(watch);
    if (event->wd < 0 || (size_t)event->wd >= watch->capacity)
        return;
    struct watched_folder *folder = &watch->folders[event->wd];
    if (event->mask & IN_IGNORED)
        forget_folder(watch, folder);
    if (!folder->path || !event->len)
        return;
    struct touched_paths *touched = &watch->touched[folder->side];
    if (event->mask & NEW_NAMES)
        add_touched(touched, &touched->trees, folder->path, name);
    else
        add_touched(touched, &touched->entries, folder->path, name);
}

static void read_events(struct layer_watch *watch)
{
    char bytes[16 * KIB];
    struct inotify_event event;
    /* A busy process could keep the queue from ever being empty. What is left is read next time. */
    for (size_t count = 0; count < TOUCHED_MAX;) {
        ssize_t got = read(watch->events, bytes, sizeof bytes);
        if (got < 0 && errno != EAGAIN)
            lose_events(watch);
        if (got <= 0)
            return;
        for (size_t at = 0; at < (size_t)got; at += sizeof event + event.len) {
            memcpy(&event, bytes + at, sizeof event);
            take_event(watch, &event, bytes + at + sizeof event);
            count++;
        }
    }
    lose_events(watch);
}

struct touched_paths layer_watch_take(struct layer_watch *watch, enum watch_side side)
{
    if (watch->events >= 0)
        read_events(watch);
    struct touched_paths touched = watch->touched[side];
    watch->touched[side] = (struct touched_paths){.is_complete = watch->events >= 0};
    if (touched.arena.failed)
        touched.is_complete = false;
    return touched;
}
