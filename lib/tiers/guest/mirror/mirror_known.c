/* Remembers each path as both ends last agreed on it. */
#include "tiers/guest/mirror/mirror_parts.h"

#include <search.h>

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* A folder's times change with its entries, and those speak for themselves. */
struct marks marks_of(const struct stat *status)
{
    if (S_ISDIR(status->st_mode))
        return (struct marks){.mode = status->st_mode};
    return (struct marks){.mode = status->st_mode,
                          .inode = status->st_ino,
                          .size = (uint64_t)status->st_size,
                          .links = status->st_nlink,
                          .written = nanoseconds(status->st_mtim),
                          .changed = nanoseconds(status->st_ctim)};
}

static bool same_content(const struct marks *a, const struct marks *b)
{
    if (a->mode != b->mode || a->inode != b->inode)
        return false;
    return a->size == b->size && a->written == b->written;
}

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct sighting *)a)->path, ((const struct sighting *)b)->path);
}

struct sighting *sighting_find(struct mirror *mirror, const char *path)
{
    struct sighting **found = tfind(&(struct sighting){.path = path}, &mirror->known, compare);
    return found ? *found : NULL;
}

struct sighting *sighting_get(struct mirror *mirror, uint32_t tree, const char *path)
{
    struct sighting *known = sighting_find(mirror, path);
    if (known)
        return known;
    known = malloc(sizeof *known + strlen(path) + 1);
    if (known) {
        char *copy = strcpy((char *)(known + 1), path);
        *known = (struct sighting){.path = copy, .tree = tree, .state = SIGHTING_UNSENT};
        if (tsearch(known, &mirror->known, compare))
            return known;
    }
    free(known);
    errno = ENOMEM;
    note_add(&mirror->problem, tree, path);
    return NULL;
}

void sighting_forget(struct mirror *mirror, const char *path)
{
    struct sighting *known = sighting_find(mirror, path);
    if (known)
        tdelete(known, &mirror->known, compare);
    free(known);
}

void sighting_agree(struct mirror *mirror, uint32_t tree, const char *path, struct marks marks)
{
    struct sighting *known = sighting_get(mirror, tree, path);
    if (known) {
        known->state = SIGHTING_AGREED;
        known->marks = marks;
    }
}

void sighting_agree_placed(struct mirror *mirror, uint32_t tree, const char *path,
                           struct marks staged, const struct stat *now)
{
    struct marks marks = marks_of(now);
    if (same_content(&staged, &marks))
        sighting_agree(mirror, tree, path, marks);
    else
        sighting_mark_unsent(mirror, tree, path);
}

void sighting_mark_unsent(struct mirror *mirror, uint32_t tree, const char *path)
{
    struct sighting *known = sighting_get(mirror, tree, path);
    if (known)
        known->state = SIGHTING_UNSENT;
}

bool sighting_changed(struct mirror *mirror, const char *path, const struct stat *status)
{
    const struct sighting *known = sighting_find(mirror, path);
    if (!known || known->state == SIGHTING_REMOVED)
        return status != NULL;
    if (!status || known->state == SIGHTING_UNSENT)
        return true;
    struct marks now = marks_of(status);
    if (!same_content(&known->marks, &now))
        return true;
    /* ctime shows a write that put mtime back, but it also moves when another hard link does. */
    bool hard_linked = known->marks.links > 1 || now.links > 1;
    return !hard_linked && known->marks.changed != now.changed;
}
