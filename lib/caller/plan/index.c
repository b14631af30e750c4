/*
 * A folder is read again only if it may have changed. There are two ways to know that it has not:
 *
 * - It has an inotify watch, which has reported nothing. That costs no system call.
 * - It is the same inode, with the same change time. That costs a stat, and serves where there is
 *   no watch to be had, and when events were lost.
 *
 * Neither can be relied on in a network or FUSE file system, so those are read every time.
 *
 * Watches are set only when a tree is asked about for the second time. A single run would gain
 * nothing from them, and would wait for the kernel to take them down.
 */
#include "caller/plan/index.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/watch.h"
#include "common/host/inotify_use.h"

#include <fnmatch.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

/* Deeper folders are left to the asker. That bounds the recursion, and the cost of each path. */
enum { DEPTH_MAX = 128, PATH_LONGEST = PATH_MAX / 2 };
/* A user has few inotify instances, so a small tree gets none. */
enum { NO_WATCH = -1, FEW_FOLDERS = 32 };

/* Reading such a folder, of some 10,000 names, would overrun a deadline. */
enum { LARGE_FOLDER_SIZE = 256 * 1024 };

#define CHANGES (IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_MOVE_SELF | IN_DELETE_SELF)

struct folder {
    const struct folder *parent;
    struct folder **children; /* Sorted by name. */
    size_t child_count;
    struct buf matches; /* The names here that the index covers, each followed by a NUL. */
    dev_t device;
    ino_t inode;
    struct timespec changed;
    int watch;
    bool is_read;    /* The children and matches are those of the inode above. */
    bool is_settled; /* Any change since then has given it another change time. */
    bool is_local;   /* Every change to it is made by this kernel. */
    char name[];
};

struct tree {
    struct tree *next;
    struct folder *top; /* Its name is the whole path. */
    size_t folders;     /* How many there were last time. */
    /* Each tree has its own instance, so that asking about one takes no event from another. */
    int events, mount_table;
    size_t watches, abandoned; /* Set, and of those, how many no folder needs any more. */
    size_t watches_allowed;
    pid_t owner;
};

struct name_index {
    strings names;
    pthread_mutex_t lock; /* For what follows. */
    struct tree *trees;
};

/* One pass over a tree, which brings it up to date and collects an answer. */
struct pass {
    const struct name_index *index;
    struct tree *tree;
    struct arena scratch;
    VEC(int) fired; /* The watches that reported a change, sorted. */
    bool check_all; /* Silence proves nothing this time. */
    bool may_watch; /* More watches can be had. */
    struct buf path;
    size_t top_length;

    struct index_question question;
    struct arena *arena;
    struct index_answer *answer;
};

static struct folder *folder_new(const struct folder *parent, const char *name)
{
    size_t size = strlen(name) + 1;
    struct folder *folder = calloc(1, sizeof *folder + size);
    if (!folder)
        return NULL;
    folder->parent = parent;
    folder->watch = NO_WATCH;
    memcpy(folder->name, name, size);
    return folder;
}

/* A watch may be shared with the same folder under a new name, so it is only counted. */
static void abandon_watch(struct tree *tree, struct folder *folder)
{
    if (folder->watch != NO_WATCH)
        tree->abandoned++;
    folder->watch = NO_WATCH;
}

/* The folder is checked by its change time next, and then gets the same watch again. */
static void distrust_watch(struct tree *tree, struct folder *folder)
{
    if (folder->watch != NO_WATCH)
        tree->watches--;
    folder->watch = NO_WATCH;
}

static void folder_free(struct tree *tree, struct folder *folder);

static void forget_contents(struct tree *tree, struct folder *folder)
{
    for (size_t i = 0; i < folder->child_count; i++)
        folder_free(tree, folder->children[i]);
    free(folder->children);
    folder->children = NULL;
    folder->child_count = 0;
    buf_free(&folder->matches);
    folder->matches = (struct buf){0};
    folder->is_read = false;
    abandon_watch(tree, folder);
}

static void folder_free(struct tree *tree, struct folder *folder)
{
    if (folder)
        forget_contents(tree, folder);
    free(folder);
}

static void forget_watches(struct folder *folder)
{
    folder->watch = NO_WATCH;
    for (size_t i = 0; i < folder->child_count; i++)
        forget_watches(folder->children[i]);
}

static void stop_watching(struct tree *tree)
{
    fd_close(&tree->events);
    fd_close(&tree->mount_table);
    tree->watches = 0;
    tree->abandoned = 0;
    forget_watches(tree->top);
}

/* A mount changes what a path leads to with no event, so watches need the mount table too. */
static void start_watching(struct tree *tree)
{
    tree->owner = getpid();
    tree->watches_allowed = inotify_share_of_watches();
    tree->mount_table = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    if (tree->mount_table >= 0)
        tree->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (tree->events < 0)
        fd_close(&tree->mount_table);
}

static int compare_watches(const void *a, const void *b)
{
    int first = *(const int *)a;
    int second = *(const int *)b;
    if (first == second)
        return 0;
    return first < second ? -1 : 1;
}

static bool is_covered_name(const struct name_index *index, const char *name)
{
    each (wanted, index->names)
        if (fnmatch(*wanted, name, 0) == 0)
            return true;
    return false;
}

/* A build makes and removes many files, and most of them are neither a folder nor a match. */
static void take_event(struct pass *pass, const struct inotify_event *event, const char *name)
{
    bool concerns_folder = !event->len || (event->mask & IN_ISDIR);
    if (event->mask & IN_Q_OVERFLOW)
        pass->check_all = true;
    else if (concerns_folder || is_covered_name(pass->index, name))
        *vec_push(&pass->scratch, &pass->fired) = event->wd;
}

/* Reads what was queued when it began, so that a busy writer cannot keep it going. */
static int take_events(struct pass *pass)
{
    int queued;
    if (ioctl(pass->tree->events, FIONREAD, &queued) < 0)
        return -1;
    if (queued == 0)
        return 0;
    cleanup_free char *events = malloc((size_t)queued);
    if (!events)
        return -1;
    if (read(pass->tree->events, events, (size_t)queued) != queued)
        return -1;
    struct inotify_event event;
    for (size_t at = 0; at < (size_t)queued; at += sizeof event + event.len) {
        memcpy(&event, events + at, sizeof event);
        take_event(pass, &event, events + at + sizeof event);
    }
    if (pass->scratch.failed)
        return -1;
    if (pass->fired.count)
        qsort(pass->fired.items, pass->fired.count, sizeof(int), compare_watches);
    return 0;
}

/* Finds out what has changed since the last pass, or gives the watches up. */
static void consult_watches(struct pass *pass)
{
    struct tree *tree = pass->tree;
    /* After a fork, two processes would take each other's events. */
    bool inherited = tree->owner != getpid();
    /* Taking watches down makes the caller wait for the kernel. */
    bool patient = pass->question.deadline == NEVER;
    bool wasteful = patient && tree->abandoned > tree->watches / 2 + 1024;
    if (inherited || wasteful) {
        stop_watching(tree);
        return;
    }
    if (take_events(pass) < 0)
        stop_watching(tree);
    else if (fd_ready(tree->mount_table, POLLPRI, 0))
        pass->check_all = true;
}

static void prepare_watches(struct pass *pass)
{
    struct tree *tree = pass->tree;
    if (tree->events >= 0)
        consult_watches(pass);
    if (tree->events < 0 && tree->folders > FEW_FOLDERS)
        start_watching(tree);
    tree->folders = 0;
    pass->may_watch = tree->events >= 0;
}

static bool has_fired(const struct pass *pass, const struct folder *folder)
{
    return pass->fired.count && bsearch(&folder->watch, pass->fired.items, pass->fired.count,
                                        sizeof(int), compare_watches);
}

/*
 * Returns whether it set one: then the folder must be looked at again, so that no change falls
 * between the two. It goes through the descriptor, since the path may lead elsewhere by now.
 */
static bool set_watch(struct pass *pass, struct folder *folder, int fd)
{
    struct tree *tree = pass->tree;
    char path[32];
    if (tree->watches >= tree->watches_allowed)
        pass->may_watch = false;
    bool needs_watch = folder->is_local && folder->watch == NO_WATCH;
    if (!needs_watch || !pass->may_watch)
        return false;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    folder->watch = inotify_add_watch(tree->events, path, CHANGES | IN_ONLYDIR);
    if (folder->watch >= 0)
        tree->watches++;
    else if (errno != EACCES)
        pass->may_watch = false;
    return folder->watch >= 0;
}

static uint64_t microseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec / 1000;
}

/* Two changes within one tick of the file system's clock get the same time. */
static bool is_settled(struct timespec changed)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    uint64_t settled = microseconds(changed);
    /* Whole milliseconds suggest a file system whose clock may tick as seldom as every 2 s. */
    if (changed.tv_nsec % 1000000 == 0)
        settled += 3 * SECOND;
    return settled < microseconds(now);
}

static bool is_same_inode(const struct folder *folder, const struct stat *status)
{
    return folder->is_read && folder->device == status->st_dev && folder->inode == status->st_ino;
}

static bool is_unchanged(const struct folder *folder, const struct stat *status)
{
    if (!is_same_inode(folder, status) || !folder->is_settled)
        return false;
    return folder->changed.tv_sec == status->st_ctim.tv_sec &&
           folder->changed.tv_nsec == status->st_ctim.tv_nsec;
}

/* Keeps what is known of the children that are still there. Both lists are sorted. */
static int replace_children(struct tree *tree, struct folder *folder, const strings *names)
{
    struct folder **children = calloc(names->count + 1, sizeof(struct folder *));
    size_t old = 0;
    size_t count = 0;
    if (!children)
        return -1;
    each (name, *names) {
        while (old < folder->child_count && strcmp(folder->children[old]->name, *name) < 0)
            folder_free(tree, folder->children[old++]);
        if (old < folder->child_count && equal(folder->children[old]->name, *name))
            children[count] = folder->children[old++];
        else
            children[count] = folder_new(folder, *name);
        if (children[count])
            count++;
    }
    while (old < folder->child_count)
        folder_free(tree, folder->children[old++]);
    free(folder->children);
    folder->children = children;
    folder->child_count = count;
    if (count < names->count)
        return -1;
    return 0;
}

static int read_entries(struct pass *pass, struct folder *folder, DIR *listing)
{
    cleanup_arena struct arena arena = {0};
    strings children = {0};
    buf_truncate(&folder->matches, 0);
    each_entry (entry, listing) {
        if (is_covered_name(pass->index, entry->d_name))
            buf_add(&folder->matches, entry->d_name, strlen(entry->d_name) + 1);
        if (entry_is_folder(listing, entry))
            strings_add(&arena, &children, entry->d_name);
    }
    if (errno)
        return -1;
    if (arena.failed || folder->matches.failed)
        return -1;
    strings_sort(&children);
    return replace_children(pass->tree, folder, &children);
}

/* Starts afresh with a folder that is new, or that another has replaced. */
static int identify(struct pass *pass, struct folder *folder, int fd, const struct stat *status)
{
    struct statfs system;
    struct stat above;
    forget_contents(pass->tree, folder);
    /* If a folder on the way was swapped for a moment, the path has led somewhere else. */
    if (fstatat(fd, "..", &above, 0) < 0)
        return -1;
    if (folder->parent && !is_same_inode(folder->parent, &above))
        return -1;
    if (fstatfs(fd, &system) < 0)
        return -1;
    /* These keep no change times, and look different inside. */
    if (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC)
        return -1;
    folder->device = status->st_dev;
    folder->inode = status->st_ino;
    folder->is_local = file_system_is_local((unsigned long)system.f_type);
    return 0;
}

/* Brings one folder up to date. *was_read says that its children may be other inodes now. */
static int examine(struct pass *pass, struct folder *folder, bool fired, bool *was_read)
{
    struct stat status;
    cleanup_fd int fd =
        open_resolved(AT_FDCWD, buf_text(&pass->path), O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (fd < 0)
        return -1;
    if (fstat(fd, &status) < 0)
        return -1;
    if (!is_same_inode(folder, &status) && identify(pass, folder, fd, &status) < 0)
        return -1;
    /* A new folder may have got a removed one's inode number, and that one's watch is gone. */
    if (fired || !is_unchanged(folder, &status))
        distrust_watch(pass->tree, folder);
    if (set_watch(pass, folder, fd) && fstat(fd, &status) < 0)
        return -1;
    if (!fired && is_unchanged(folder, &status))
        return 0;
    if (pass->question.deadline != NEVER && status.st_size > LARGE_FOLDER_SIZE)
        return -1;
    folder->changed = status.st_ctim;
    folder->is_settled = folder->is_local && is_settled(status.st_ctim);
    /* Through ".", it opens only if it can be searched too. */
    cleanup_dir DIR *listing = dir_open(fd, ".");
    if (!listing || read_entries(pass, folder, listing) < 0)
        return -1;
    folder->is_read = true;
    *was_read = true;
    return 0;
}

static const char *relative_path(const struct pass *pass)
{
    const char *rest = buf_text(&pass->path) + pass->top_length;
    return rest + strspn(rest, "/");
}

static void collect_matches(struct pass *pass, const struct folder *folder)
{
    const struct buf *matches = &folder->matches;
    for (size_t at = 0; at < matches->length; at += strlen(matches->data + at) + 1)
        if (fnmatch(pass->question.name, matches->data + at, 0) == 0)
            *vec_push(pass->arena, &pass->answer->matches) =
                path_join(pass->arena, relative_path(pass), matches->data + at);
}

/* This pass has used up the events, so what they said must be kept for the next. */
static void postpone(struct pass *pass, struct folder *folder)
{
    pass->tree->folders++;
    if (pass->check_all || has_fired(pass, folder))
        distrust_watch(pass->tree, folder);
    for (size_t i = 0; i < folder->child_count; i++)
        postpone(pass, folder->children[i]);
}

static bool is_silently_watched(const struct pass *pass, const struct folder *folder)
{
    if (!folder->is_read || folder->watch == NO_WATCH)
        return false;
    return !pass->check_all && !has_fired(pass, folder);
}

/* Whatever goes wrong with a folder, it is handed to the asker: nothing is passed over. */
static void leave_to_asker(struct pass *pass)
{
    strings_add(pass->arena, &pass->answer->unread, relative_path(pass));
}

static void visit(struct pass *pass, struct folder *folder, int depth, bool may_be_replaced)
{
    bool trusted = !may_be_replaced && is_silently_watched(pass, folder);
    bool may_postpone = !trusted && depth > 0;
    if (may_postpone && clock_now() > pass->question.deadline) {
        distrust_watch(pass->tree, folder);
        postpone(pass, folder);
        leave_to_asker(pass);
        return;
    }
    pass->tree->folders++;
    bool was_read = false;
    bool is_known = depth <= DEPTH_MAX && pass->path.length <= PATH_LONGEST;
    if (is_known && !trusted)
        is_known = examine(pass, folder, has_fired(pass, folder), &was_read) == 0;
    if (!is_known) {
        forget_contents(pass->tree, folder);
        leave_to_asker(pass);
        return;
    }
    collect_matches(pass, folder);
    size_t length = pass->path.length;
    for (size_t i = 0; i < folder->child_count; i++) {
        buf_puts(&pass->path, "/");
        buf_puts(&pass->path, folder->children[i]->name);
        visit(pass, folder->children[i], depth + 1, was_read);
        buf_truncate(&pass->path, length);
    }
}

static struct tree *tree_at(struct name_index *index, const char *top)
{
    for (struct tree *tree = index->trees; tree; tree = tree->next)
        if (equal(tree->top->name, top))
            return tree;
    struct tree *tree = malloc(sizeof *tree);
    struct folder *folder = folder_new(NULL, top);
    if (!tree || !folder) {
        free(tree);
        free(folder);
        return NULL;
    }
    *tree = (struct tree){.next = index->trees, .top = folder, .events = -1, .mount_table = -1};
    index->trees = tree;
    return tree;
}

static int answer_from(struct pass *pass)
{
    struct tree *tree = pass->tree;
    prepare_watches(pass);
    buf_puts(&pass->path, tree->top->name);
    pass->top_length = pass->path.length;
    if (!pass->path.failed)
        visit(pass, tree->top, 0, true);
    if (!pass->path.failed)
        return 0;
    /* Folders were looked for under wrong paths, and events are used up. */
    forget_contents(tree, tree->top);
    return -1;
}

int index_find(struct name_index *index, struct index_question question, struct arena *arena,
               struct index_answer *answer, sbx_error **err)
{
    struct pass pass = {.index = index, .question = question, .arena = arena, .answer = answer};
    if (question.deadline == NEVER) {
        pthread_mutex_lock(&index->lock);
    } else if (pthread_mutex_trylock(&index->lock) != 0) {
        strings_add(arena, &answer->unread, "");
        return 0;
    }
    pass.tree = tree_at(index, question.top);
    int result = -1;
    if (pass.tree)
        result = answer_from(&pass);
    pthread_mutex_unlock(&index->lock);
    buf_free(&pass.path);
    arena_free(&pass.scratch);
    if (result < 0 || arena->failed)
        return fail_memory(err);
    strings_sort(&answer->matches);
    return 0;
}

struct name_index *index_new(strings names)
{
    struct name_index *index = malloc(sizeof *index);
    if (index)
        *index = (struct name_index){.names = names, .lock = PTHREAD_MUTEX_INITIALIZER};
    return index;
}

bool index_covers(const struct name_index *index, const char *name)
{
    return strings_have(&index->names, name);
}

void index_free(struct name_index *index)
{
    while (index && index->trees) {
        struct tree *tree = index->trees;
        index->trees = tree->next;
        stop_watching(tree);
        folder_free(tree, tree->top);
        free(tree);
    }
    free(index);
}
