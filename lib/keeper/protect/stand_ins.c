/* Makes, reads and writes the copies that are mounted over protected files. */
#include "common/base/file.h"
#include "keeper/protect/protect_parts.h"
#include "keeper/stopped_paths.h"

struct stand_in_name {
    char text[16];
};

static struct stand_in_name name_of(const struct watched *file)
{
    struct stand_in_name name;
    snprintf(name.text, sizeof name.text, "%u", file->stand_in);
    return name;
}

/* The tmpfs takes only owners that the sandbox knows, and root is none of them. */
int stand_in_write(const struct protector *protector, const struct watched *file,
                   const snapshot *have, const snapshot *want)
{
    const struct identity *identity = &protector->plan->identity;
    if (snapshots_equal(have, want))
        return 0;
    act_as_command(identity);
    int result =
        snapshot_write(protector->stand_ins, name_of(file).text, have, want, WRITE_STAND_IN);
    act_as_keeper(identity);
    return result;
}

/* Failing leaves the old time or mode, and changes no content. */
void stand_in_set_status(const struct protector *protector, const struct watched *file,
                         const struct file_entry *entry)
{
    cleanup_arena struct arena arena = {0};
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, entry->modified};
    const char *path = arena_printf(&arena, "%s%s", name_of(file).text, entry->path);
    const char *name;
    cleanup_fd int folder = snapshot_open_parent(protector->stand_ins, path, &name);
    if (folder < 0)
        return;
    if (S_ISDIR(entry->mode))
        (void)file_set_mode(folder, name, (entry->mode & 0777) | S_IRWXU);
    else
        (void)utimensat(folder, name, times, AT_SYMLINK_NOFOLLOW);
}

int stand_in_read(const struct protector *protector, const struct watched *file,
                  struct snapshot_reader *reader, snapshot *out)
{
    reader->is_stand_in = true;
    return snapshot_read(reader, protector->stand_ins, name_of(file).text, out);
}

void stand_in_drop(const struct protector *protector, struct watched *file)
{
    int saved = errno;
    if (file->stand_in)
        (void)remove_tree(protector->stand_ins, name_of(file).text);
    file->stand_in = 0;
    errno = saved;
}

int stand_in_create(struct protector *protector, struct watched *file, const snapshot *content)
{
    protector->last_stand_in++;
    file->stand_in = protector->last_stand_in;
    if (stand_in_write(protector, file, &(snapshot){0}, content) == 0)
        return 0;
    stand_in_drop(protector, file);
    return -1;
}

/* Since Linux 6.13, a change that follows a stat gets another time even within a tick. */
bool stand_ins_have_fine_times(const struct protector *protector)
{
    struct stat before, afterwards;
    uint64_t tick = file_time_now();
    if (utimensat(protector->stand_ins, ".", NULL, 0) < 0 ||
        fstat(protector->stand_ins, &before) < 0)
        return false;
    if (utimensat(protector->stand_ins, ".", NULL, 0) < 0 ||
        fstat(protector->stand_ins, &afterwards) < 0)
        return false;
    return file_time(afterwards.st_ctim) > file_time(before.st_ctim) && tick == file_time_now();
}

void stand_in_witness(const struct protector *protector, struct watched *file, bool has_fine_times)
{
    struct witnesses all;
    witnesses_begin(&all);
    each (witness, file->witnesses.list)
        if (witness->dir == AT_FDCWD)
            *vec_push(&file->arena, &all.list) = *witness;
    each (entry, file->shown) {
        struct stat status;
        const char *path = arena_printf(&file->arena, "%s%s", name_of(file).text, entry->path);
        if (fstatat(protector->stand_ins, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return;
        witnesses_add_mappable(&file->arena, &all, protector->stand_ins, path, &status);
    }
    if (has_fine_times)
        all.are_reliable = !file->arena.failed;
    file->witnesses = all;
}
