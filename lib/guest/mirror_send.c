/* Finds what changed since it was last seen, and sends it. */
#include "base/file.h"
#include "base/path.h"
#include "guest/mirror.h"

#include <linux/openat2.h>
#include <search.h>

/* Those before MARK_MODE tell of the content. The others also change with a link or an owner. */
enum mark { MARK_TYPE, MARK_INODE, MARK_SIZE, MARK_WRITTEN, MARK_MODE, MARK_CHANGED, MARK_COUNT };

struct sighting {
    const char *path;
    uint32_t tree;
    uint64_t round, marks[MARK_COUNT];
};

struct survey {
    struct mirror *mirror;
    struct arena arena;
    VEC(struct sighting) changed, gone;
};

void mirror_entry_codec(struct codec *codec, void *structure)
{
    struct mirror_entry *entry = structure;
    codec_value(codec, entry->tree);
    codec_value(codec, entry->kind);
    codec_value(codec, entry->mode);
    codec_value(codec, entry->time);
    codec_text(codec, &entry->path);
    codec_text(codec, &entry->target);
}

void mirror_note_problem(struct mirror *mirror, const char *path)
{
    if (!mirror->problem)
        error_set_errno(&mirror->problem, "cannot copy %.200s", path);
}

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct sighting *)a)->path, ((const struct sighting *)b)->path);
}

static struct sighting *find(struct mirror *mirror, const char *path)
{
    struct sighting **found = tfind(&(struct sighting){.path = path}, &mirror->known, compare);
    return found ? *found : NULL;
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* A folder's times change with its entries, and those speak for themselves. */
static void take_marks(const struct stat *status, uint64_t marks[MARK_COUNT])
{
    memset(marks, 0, MARK_COUNT * sizeof *marks);
    marks[MARK_TYPE] = status->st_mode & S_IFMT;
    marks[MARK_MODE] = status->st_mode;
    if (S_ISDIR(status->st_mode))
        return;
    marks[MARK_INODE] = status->st_ino;
    marks[MARK_SIZE] = (uint64_t)status->st_size;
    marks[MARK_WRITTEN] = nanoseconds(status->st_mtim);
    marks[MARK_CHANGED] = nanoseconds(status->st_ctim);
}

bool mirror_differs(struct mirror *mirror, const char *path, const struct stat *status)
{
    const struct sighting *known = find(mirror, path);
    uint64_t marks[MARK_COUNT];
    take_marks(status, marks);
    return !known || memcmp(known->marks, marks, MARK_MODE * sizeof *marks) != 0;
}

bool mirror_remember(struct mirror *mirror, uint32_t tree, const char *path,
                     const struct stat *status)
{
    uint64_t marks[MARK_COUNT];
    take_marks(status, marks);
    struct sighting *known = find(mirror, path);
    if (!known) {
        if (!(known = calloc(1, sizeof *known + strlen(path) + 1)))
            return true;
        known->path = strcpy((char *)(known + 1), path);
        if (!tsearch(known, &mirror->known, compare)) {
            free(known);
            return true;
        }
    }
    bool news = memcmp(known->marks, marks, sizeof marks) != 0;
    memcpy(known->marks, marks, sizeof marks);
    known->tree = tree;
    known->round = mirror->round;
    return news;
}

void mirror_forget(struct mirror *mirror, const char *path)
{
    struct sighting *known = find(mirror, path);
    if (known)
        tdelete(known, &mirror->known, compare);
    free(known);
}

/* Returns whether it is a folder. */
static bool look_at(struct survey *survey, uint32_t tree, int dir, const char *name,
                    const char *path)
{
    struct stat status;
    if (file_look(dir, name, &status) < 0 ||
        !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)))
        return false;
    if (mirror_remember(survey->mirror, tree, path, &status))
        *vec_push(&survey->arena, &survey->changed) = (struct sighting){path, tree};
    return S_ISDIR(status.st_mode);
}

static void walk(struct survey *survey, uint32_t tree)
{
    const char *top = survey->mirror->trees.items[tree].path;
    strings folders = {0};
    if (look_at(survey, tree, AT_FDCWD, top, top))
        *vec_push(&survey->arena, &folders) = top;
    for (size_t i = 0; i < folders.count; i++) {
        const char *folder = folders.items[i];
        cleanup_dir DIR *listing = dir_open(AT_FDCWD, folder);
        if (!listing && errno != EACCES && errno != ENOENT)
            mirror_note_problem(survey->mirror, folder);
        each_entry (entry, listing) {
            const char *path = path_join(&survey->arena, folder, entry->d_name);
            bool other_tree = false;
            each (other, survey->mirror->trees)
                other_tree |= equal(other->path, path);
            if (!other_tree && look_at(survey, tree, dirfd(listing), entry->d_name, path))
                *vec_push(&survey->arena, &folders) = path;
        }
    }
}

static void collect_gone(const void *node, VISIT visit, void *context)
{
    struct survey *survey = context;
    const struct sighting *known = *(struct sighting *const *)node;
    if ((visit == postorder || visit == leaf) && known->round != survey->mirror->round &&
        survey->mirror->trees.items[known->tree].sends)
        *vec_push(&survey->arena, &survey->gone) =
            (struct sighting){arena_copy(&survey->arena, known->path), known->tree};
}

static int post(struct mirror *mirror, struct outgoing message)
{
    if (channel_post(mirror->link, &message) < 0)
        return -1;
    return mirror->link->out.length > 256 * KIB ? mirror->flush(mirror->context) : 0;
}

static int send_content(struct mirror *mirror, int file, const char *path)
{
    char chunk[64 * 1024];
    for (ssize_t got = 1; got > 0;) {
        if ((got = read(file, chunk, sizeof chunk)) < 0)
            mirror_note_problem(mirror, path);
        if (post(mirror, (struct outgoing){.type = LINK_CONTENT,
                                           .data = chunk,
                                           .size = got < 0 ? 0 : (size_t)got}) < 0)
            return -1;
    }
    return 0;
}

/* What cannot be read is left out, as a command outside could not read it either. */
static int send_entry(struct mirror *mirror, const struct sighting *sighting, bool gone)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int file = -1;
    struct stat status = {0};
    const char *path = sighting->path;
    struct mirror_entry entry = {.tree = sighting->tree,
                                 .path = path + strlen(mirror->trees.items[sighting->tree].path)};
    if (gone)
        mirror_forget(mirror, path);
    else if (lstat(path, &status) < 0 ||
             (S_ISLNK(status.st_mode) && !(entry.target = path_link(&arena, AT_FDCWD, path))) ||
             (S_ISREG(status.st_mode) &&
              (file = open_resolved(AT_FDCWD, path, O_RDONLY | O_NONBLOCK, RESOLVE_NO_SYMLINKS)) <
                  0)) {
        if (errno != EACCES && errno != ENOENT)
            mirror_note_problem(mirror, path);
        return 0;
    }
    entry.kind = gone           ? ENTRY_GONE
                 : file >= 0    ? ENTRY_FILE
                 : entry.target ? ENTRY_LINK
                                : ENTRY_FOLDER;
    entry.mode = status.st_mode;
    entry.time = status.st_mtim;
    if (post(mirror, (struct outgoing){
                         .type = LINK_ENTRY, .codec = mirror_entry_codec, .data = &entry}) < 0)
        return -1;
    return file < 0 ? 0 : send_content(mirror, file, path);
}

int mirror_send(struct mirror *mirror)
{
    struct survey survey = {.mirror = mirror};
    mirror->round++;
    doubt_reset();
    for (uint32_t tree = 0; tree < mirror->trees.count; tree++)
        if (mirror->trees.items[tree].sends)
            walk(&survey, tree);
    /* A file that could not be looked at must not pass for one that was removed. */
    if (doubt_check("look at every file to copy", mirror->problem ? NULL : &mirror->problem) == 0)
        twalk_r(mirror->known, collect_gone, &survey);
    int result = survey.arena.failed ? -1 : 0;
    /* Backwards, so that a folder is empty when its turn comes. */
    for (size_t i = survey.gone.count; result == 0 && i-- > 0;)
        result = send_entry(mirror, &survey.gone.items[i], true);
    for (size_t i = 0; result == 0 && i < survey.changed.count; i++)
        result = send_entry(mirror, &survey.changed.items[i], false);
    arena_free(&survey.arena);
    return result;
}
