/* Remembers each path as both ends last agreed on it. */
#include "tiers/guest/mirror/mirror_parts.h"

#include <search.h>

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* A folder's times change with its entries, which have fingerprints of their own. */
struct fingerprint fingerprint_of(const struct stat *status)
{
    if (S_ISDIR(status->st_mode))
        return (struct fingerprint){.mode = status->st_mode};
    return (struct fingerprint){.mode = status->st_mode,
                                .inode = status->st_ino,
                                .size = (uint64_t)status->st_size,
                                .links = status->st_nlink,
                                .written = nanoseconds(status->st_mtim),
                                .changed = nanoseconds(status->st_ctim)};
}

static bool same_content(const struct fingerprint *a, const struct fingerprint *b)
{
    if (a->mode != b->mode || a->inode != b->inode)
        return false;
    return a->size == b->size && a->written == b->written;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct known_path *)a)->path, ((const struct known_path *)b)->path);
}

struct known_path *known_find(struct mirror *mirror, const char *path)
{
    struct known_path **found = tfind(&(struct known_path){.path = path}, &mirror->known, by_path);
    if (!found)
        return NULL;
    return *found;
}

struct known_path *known_get(struct mirror *mirror, uint32_t tree, const char *path)
{
    struct known_path *known = known_find(mirror, path);
    if (known)
        return known;
    known = malloc(sizeof *known + strlen(path) + 1);
    if (known) {
        char *copy = strcpy((char *)(known + 1), path);
        *known = (struct known_path){.path = copy, .tree = tree, .state = KNOWN_UNSENT};
        if (tsearch(known, &mirror->known, by_path))
            return known;
    }
    free(known);
    errno = ENOMEM;
    note_add(&mirror->problem, tree, path);
    return NULL;
}

void known_forget(struct mirror *mirror, const char *path)
{
    struct known_path *known = known_find(mirror, path);
    if (known)
        tdelete(known, &mirror->known, by_path);
    free(known);
}

void known_agree(struct mirror *mirror, uint32_t tree, const char *path,
                 struct fingerprint fingerprint)
{
    struct known_path *known = known_get(mirror, tree, path);
    if (known) {
        known->state = KNOWN_AGREED;
        known->fingerprint = fingerprint;
    }
}

void known_agree_placed(struct mirror *mirror, uint32_t tree, const char *path,
                        struct fingerprint staged, const struct stat *now)
{
    struct fingerprint fingerprint = fingerprint_of(now);
    if (same_content(&staged, &fingerprint))
        known_agree(mirror, tree, path, fingerprint);
    else
        known_mark_unsent(mirror, tree, path);
}

void known_mark_unsent(struct mirror *mirror, uint32_t tree, const char *path)
{
    struct known_path *known = known_get(mirror, tree, path);
    if (known)
        known->state = KNOWN_UNSENT;
}

bool known_changed(struct mirror *mirror, const char *path, const struct stat *status)
{
    const struct known_path *known = known_find(mirror, path);
    if (!known || known->state == KNOWN_REMOVED)
        return status != NULL;
    if (!status || known->state == KNOWN_UNSENT)
        return true;
    struct fingerprint now = fingerprint_of(status);
    if (!same_content(&known->fingerprint, &now))
        return true;
    /* ctime shows a write that put mtime back, but it also moves when another hard link does. */
    bool hard_linked = known->fingerprint.links > 1 || now.links > 1;
    return !hard_linked && known->fingerprint.changed != now.changed;
}
