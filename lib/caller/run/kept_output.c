/* The store of cut output, and the writing of one output into it. */
#include "caller/run/kept_output.h"

#include "common/base/file.h"

#include <pthread.h>
#include <stdatomic.h>

/* Each output holds a descriptor. */
enum { OUTPUTS_MAX = 32, WRITE_SIZE = 64 * 1024 };

struct kept_output {
    struct kept_output *next;
    sbx_outputs *store;
    uint64_t id;
    int fd;
    uint64_t size; /* What it has taken of the store's bound. */
    bool is_whole;
    struct buf unwritten;
};

struct sbx_outputs {
    atomic_size_t references;
    uint64_t size_max;

    pthread_mutex_t lock;         /* For what follows. */
    struct kept_output *finished; /* The oldest first. */
    size_t count;
    uint64_t size;
    uint64_t last_id;
};

sbx_outputs *sbx_outputs_new(uint64_t size)
{
    sbx_outputs *outputs = malloc(sizeof *outputs);
    if (outputs)
        *outputs =
            (sbx_outputs){.references = 1, .size_max = size, .lock = PTHREAD_MUTEX_INITIALIZER};
    return outputs;
}

static void free_locked(struct kept_output *kept)
{
    kept->store->size -= kept->size;
    fd_close(&kept->fd);
    buf_free(&kept->unwritten);
    free(kept);
}

static void drop_oldest_locked(sbx_outputs *outputs)
{
    struct kept_output *oldest = outputs->finished;
    outputs->finished = oldest->next;
    outputs->count--;
    free_locked(oldest);
}

sbx_outputs *outputs_hold(sbx_outputs *outputs)
{
    if (outputs)
        outputs->references++;
    return outputs;
}

void outputs_release(sbx_outputs *outputs)
{
    if (!outputs || atomic_fetch_sub(&outputs->references, 1) > 1)
        return;
    while (outputs->finished)
        drop_oldest_locked(outputs);
    free(outputs);
}

void sbx_outputs_free(sbx_outputs *outputs)
{
    outputs_release(outputs);
}

static int create_unnamed(const char *folder)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/sbx-output-XXXXXX", folder) >= (int)sizeof path)
        return fail_with(ENAMETOOLONG);
    cleanup_fd int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return -1;
    if (unlink(path) < 0)
        return -1;
    return fd_take(&fd);
}

/* /var/tmp comes before /tmp, which is often in memory. */
static int create_file(void)
{
    const char *folders[] = {secure_getenv("TMPDIR"), "/var/tmp", "/tmp"};
    int fd = -1;
    for (size_t i = 0; i < COUNT(folders) && fd < 0; i++)
        if (folders[i] && *folders[i])
            fd = create_unnamed(folders[i]);
    return fd;
}

struct kept_output *kept_begin(sbx_outputs *outputs)
{
    cleanup_fd int fd = create_file();
    if (fd < 0)
        return NULL;
    struct kept_output *kept = malloc(sizeof *kept);
    if (kept)
        *kept = (struct kept_output){.store = outputs, .fd = fd_take(&fd), .is_whole = true};
    return kept;
}

/* Returns how much of `wanted` it got. No one output can take more than half of the store. */
static size_t take_room(struct kept_output *kept, size_t wanted)
{
    sbx_outputs *outputs = kept->store;
    wanted = smaller(wanted, outputs->size_max / 2 - kept->size);
    pthread_mutex_lock(&outputs->lock);
    while (outputs->finished && outputs->size + wanted > outputs->size_max)
        drop_oldest_locked(outputs);
    size_t room = smaller(wanted, outputs->size_max - outputs->size);
    outputs->size += room;
    pthread_mutex_unlock(&outputs->lock);
    kept->size += room;
    return room;
}

static void write_out(struct kept_output *kept, const char *data, size_t size)
{
    if (!kept->is_whole)
        return;
    size_t room = take_room(kept, size);
    kept->is_whole = false;
    if (file_size_allowed(kept->size) < 0)
        return;
    if (fd_write_all(kept->fd, data, room) < 0)
        return;
    kept->is_whole = room == size;
}

static void flush(struct kept_output *kept)
{
    if (kept->unwritten.failed)
        kept->is_whole = false;
    write_out(kept, kept->unwritten.data, kept->unwritten.length);
    buf_truncate(&kept->unwritten, 0);
}

void kept_add(struct kept_output *kept, const char *data, size_t size)
{
    if (!kept->is_whole)
        return;
    buf_add(&kept->unwritten, data, size);
    if (kept->unwritten.length >= WRITE_SIZE)
        flush(kept);
}

bool kept_holds(struct kept_output *kept, const char *text, uint64_t limit)
{
    size_t length = strlen(text);
    /* The pieces overlap by the text's length, so that it cannot fall between two. */
    size_t size = WRITE_SIZE + length;
    cleanup_free char *piece = malloc(size);
    if (!piece)
        return false;
    flush(kept);
    for (uint64_t at = 0; at < limit; at += WRITE_SIZE) {
        ssize_t got = pread(kept->fd, piece, size, (off_t)at);
        if (got <= 0)
            return false;
        if (memmem(piece, (size_t)got, text, length))
            return true;
    }
    return false;
}

void kept_discard(struct kept_output *kept)
{
    if (!kept)
        return;
    sbx_outputs *outputs = kept->store;
    pthread_mutex_lock(&outputs->lock);
    free_locked(kept);
    pthread_mutex_unlock(&outputs->lock);
}

uint64_t kept_finish(struct kept_output *kept)
{
    sbx_outputs *outputs = kept->store;
    flush(kept);
    buf_free(&kept->unwritten);
    if (lseek(kept->fd, 0, SEEK_CUR) <= 0) {
        kept_discard(kept);
        return 0;
    }
    pthread_mutex_lock(&outputs->lock);
    if (outputs->finished && outputs->count == OUTPUTS_MAX)
        drop_oldest_locked(outputs);
    struct kept_output **end = &outputs->finished;
    while (*end)
        end = &(*end)->next;
    *end = kept;
    outputs->count++;
    outputs->last_id++;
    uint64_t id = outputs->last_id;
    kept->id = id;
    pthread_mutex_unlock(&outputs->lock);
    return id;
}

int outputs_open(sbx_outputs *outputs, uint64_t id, bool *is_whole)
{
    int fd = fail_with(ENOENT);
    pthread_mutex_lock(&outputs->lock);
    for (const struct kept_output *kept = outputs->finished; kept; kept = kept->next) {
        if (kept->id != id)
            continue;
        fd = fd_duplicate(kept->fd);
        *is_whole = kept->is_whole;
    }
    pthread_mutex_unlock(&outputs->lock);
    return fd;
}
