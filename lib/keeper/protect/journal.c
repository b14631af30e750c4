/*
 * While a sandbox has processes, its journal tells the project's other sandboxes what those could
 * have written. A journal that outlives its keeper tells the next run what not to trust.
 *
 * It is a file in the store's "runs" folder, on which its keeper holds a flock. Its modification
 * time is that before which all writes have been checked. Its fields are two for each protected
 * file: the path, and the inode that no command can reach, or 0.
 */
#include "common/base/fields.h"
#include "common/base/file.h"
#include "common/base/random.h"
#include "keeper/protect/protect_parts.h"

#include <sys/file.h>

#define NANOSECONDS UINT64_C(1000000000)

int journal_open(struct project *project)
{
    int runs = project->store.runs;
    if (project->journal >= 0)
        return 0;
    if (random_token(project->journal_name, sizeof project->journal_name) < 0)
        return -1;
    project->journal =
        openat(runs, project->journal_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (project->journal < 0)
        return -1;
    return flock(project->journal, LOCK_EX);
}

void journal_close(struct project *project)
{
    if (project->journal >= 0)
        (void)unlinkat(project->store.runs, project->journal_name, 0);
    fd_close(&project->journal);
    buf_free(&project->journal_text);
}

static void write_rows(const struct protector *protector, struct project *project)
{
    cleanup_buf struct buf text = {0};
    struct buf *written = &project->journal_text;
    each_watched (file, protector) {
        if (file->project != project)
            continue;
        fields_add_text(&text, file->path);
        fields_add_number(&text, file->is_exposed ? 0 : file->inode);
    }
    if (text.length == written->length && equal(buf_text(&text), buf_text(written)))
        return;
    /* Without its rows a journal only makes others more careful. */
    bool is_written = pwrite(project->journal, text.data, text.length, 0) == (ssize_t)text.length;
    if (!is_written || text.failed)
        buf_truncate(&text, 0);
    if (text.length < written->length || !is_written)
        sticky_error_if(ftruncate(project->journal, (off_t)text.length) < 0);
    buf_truncate(written, 0);
    buf_add(written, buf_text(&text), text.length);
}

static bool has_unchecked_writes(const struct protector *protector, const struct project *project)
{
    each_watched (file, protector)
        if (file->project == project && file->suspect_since)
            return true;
    return false;
}

void journal_update(const struct protector *protector, struct project *project)
{
    struct stat status;
    uint64_t checked = protector->look_began;
    if (project->journal < 0)
        return;
    if (has_unchecked_writes(protector, project) && fstat(project->journal, &status) == 0)
        checked = file_time(status.st_mtim);
    write_rows(protector, project);
    struct timespec time = {(time_t)(checked / NANOSECONDS), (long)(checked % NANOSECONDS)};
    (void)futimens(project->journal, (struct timespec[]){time, time});
}

static void read_peer(struct project *project, const char *name)
{
    struct arena *arena = &project->peers_arena;
    field_list fields = {0};
    struct stat status;
    cleanup_fd int fd = openat(project->store.runs, name, O_RDONLY | O_CLOEXEC);
    if (sticky_error_if(fd < 0) || fstat(fd, &status) < 0)
        return;
    struct peer peer = {.name = arena_copy(arena, name),
                        .is_dead = store_journal_is_abandoned(fd),
                        .checked_until = file_time(status.st_mtim)};
    (void)fields_load(arena, project->store.runs, name, &fields);
    for (size_t i = 0; i + 1 < fields.count; i += 2)
        *vec_push(arena, &peer.rows) =
            (struct journal_row){fields.items[i].data, field_number(&fields.items[i + 1])};
    *vec_push(arena, &project->peers) = peer;
}

void journal_read_peers(struct project *project)
{
    if (project->has_read_peers || project->store.runs < 0)
        return;
    project->has_read_peers = true;
    cleanup_dir DIR *listing = dir_open(project->store.runs, ".");
    each_entry (entry, listing)
        if (project->journal < 0 || !equal(entry->d_name, project->journal_name))
            read_peer(project, entry->d_name);
}

void journal_forget_peers(struct project *project)
{
    arena_free(&project->peers_arena);
    project->peers = (__typeof__(project->peers)){0};
    project->has_read_peers = false;
}

bool journal_has_live_peer(struct project *project)
{
    journal_read_peers(project);
    each (peer, project->peers)
        if (!peer->is_dead)
            return true;
    return false;
}

void journal_remove_dead(struct project *project)
{
    journal_read_peers(project);
    each (peer, project->peers)
        if (peer->is_dead)
            (void)unlinkat(project->store.runs, peer->name, 0);
}
